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

pub fn percent(share: f64) -> String {
    format!("{:.0}%", share * 100.0)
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
        assert_eq!([7, -1000, 180_000].map(count), ["7", "-1,000", "180,000"]);
    }
}
