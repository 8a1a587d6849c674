//! Numbers as people read them.

pub fn count(number: i64) -> String {
    let digits = number.unsigned_abs().to_string();
    let mut text = String::from(if number < 0 { "-" } else { "" });
    for (at, digit) in digits.char_indices() {
        if at > 0 && (digits.len() - at).is_multiple_of(3) {
            text.push(',');
        }
        text.push(digit);
    }
    text
}

pub fn counted(number: i64, one: &str, many: &str) -> String {
    format!("{} {}", count(number), if number == 1 { one } else { many })
}

pub fn time(nanoseconds: i64) -> String {
    scaled(nanoseconds, 1000.0, &["ns", "µs", "ms", "s"])
}

pub fn bytes(bytes: i64) -> String {
    scaled(bytes, 1024.0, &["B", "KiB", "MiB", "GiB", "TiB", "PiB"])
}

pub fn share(part: i64, whole: i64) -> f64 {
    part as f64 / whole.max(1) as f64
}

pub fn percent(share: f64) -> String {
    format!("{:.0}%", share * 100.0)
}

/// A counter's value. Whole numbers below a million are given in full, and a unit that `name`
/// already says is left out.
pub fn quantity(value: f64, unit: Option<&str>, name: &str) -> String {
    let whole = |factor: f64| (value * factor).round() as i64;
    match unit {
        None | Some("" | "count" | "events") => plain(value),
        Some("ns") if value >= 1.0 => time(whole(1.0)),
        Some("s") if value >= 1e-9 => time(whole(1e9)),
        Some("B" | "bytes") if value >= 1.0 => bytes(whole(1.0)),
        Some("percent") => format!("{}%", plain(value)),
        Some("celsius") => format!("{} °C", plain(value)),
        Some("boolean") => format!("{} of the time", percent(value)),
        Some("Hz") if value >= 1.0 => scaled(whole(1.0), 1000.0, &["Hz", "kHz", "MHz", "GHz"]),
        Some(unit) if name.split(['.', '_', '-']).any(|word| word == unit) => plain(value),
        Some(unit) => format!("{} {}", plain(value), crate::names::name(&Some(unit.into()), 12)),
    }
}

fn plain(value: f64) -> String {
    match value.abs() {
        size @ 1e6..1e18 => {
            let sign = if value < 0.0 { "-" } else { "" };
            format!("{sign}{}", scaled(size as i64, 1000.0, &["", "k", "M", "G", "T", "P"]))
        }
        size @ ..1e6 if size >= 99.95 || size.fract() == 0.0 => count(value.round() as i64),
        size @ 0.001..1e6 => format!("{value:.*}", (2.0 - size.log10().floor()) as usize),
        _ => format!("{value:.2e}"),
    }
}

/// Three significant digits.
fn scaled(number: i64, step: f64, units: &[&str]) -> String {
    let (mut value, mut unit) = (number as f64, 0);
    while value >= 999.5 && unit + 1 < units.len() {
        (value, unit) = (value / step, unit + 1);
    }
    match value {
        _ if unit == 0 => format!("{number} {}", units[0]),
        ..9.995 => format!("{value:.2} {}", units[unit]),
        ..99.95 => format!("{value:.1} {}", units[unit]),
        _ => format!("{} {}", count(value.round() as i64), units[unit]),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounding_never_adds_a_digit() {
        let shown = [0, 999, 1000, 9_996, 99_960, 999_600, 4_321_000_000_000].map(time);
        assert_eq!(shown, ["0 ns", "999 ns", "1.00 µs", "10.0 µs", "100 µs", "1.00 ms", "4,321 s"]);
        assert_eq!([16, 1023, 3 << 20].map(bytes), ["16 B", "1.00 KiB", "3.00 MiB"]);
        let shown = [0.0, 0.012345, 1.5, -42.0, 999_999.0, -2.5e9, 1e-7, 1e30].map(plain);
        assert_eq!(shown, ["0", "0.0123", "1.50", "-42", "999,999", "-2.50 G", "1.00e-7", "1.00e30"]);
        assert_eq!([7, -1000, 180_000].map(count), ["7", "-1,000", "180,000"]);
    }
}
