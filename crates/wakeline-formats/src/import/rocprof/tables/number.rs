//! Numbers as rocprofv3 writes them, and as spreadsheets write them back.

pub enum Flaw {
    NoNumber,
    /// Such as `8.81933E+15`.
    Rounded,
    /// Such as `1.234`, where the file does not show which mark is its decimal one.
    Ambiguous,
}

/// Takes off what tells a spreadsheet to leave a cell alone.
pub fn bare(cell: &str) -> &str {
    let cell = cell.trim();
    let formula = cell.strip_prefix("=\"");
    formula.unwrap_or(cell).trim_start_matches('\'').trim_matches('"').trim()
}

/// The decimal mark that a number proves its file to have.
pub fn decimal_mark(number: &str) -> Option<char> {
    let at = number.rfind(['.', ','])?;
    let (whole, mark, rest) = (&number[..at], char::from(number.as_bytes()[at]), &number[at + 1..]);
    let whole = whole.trim_start_matches(['-', '+']);
    if whole.contains(mark) {
        return Some(if mark == '.' { ',' } else { '.' });
    }
    let is_digits = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
    let may_be_grouped = (1..=3).contains(&whole.len()) && !whole.starts_with('0') && rest.len() == 3;
    (!(may_be_grouped && is_digits(whole) && is_digits(rest))).then_some(mark)
}

/// The digits of a number, with its sign, and the power of ten of the last.
fn digits(number: &str, mark: char) -> Option<(String, i32)> {
    let (mantissa, exponent) = number.split_once(['e', 'E']).unwrap_or((number, "0"));
    let (whole, fraction) = mantissa.split_once(mark).unwrap_or((mantissa, ""));
    let (sign, whole) = whole.split_at(usize::from(whole.starts_with(['-', '+'])));
    let groups: Vec<_> = whole.split(['.', ',', ' ', '\'', '’', '\u{a0}', '\u{202f}']).collect();
    // India groups by two.
    let is_grouped = match groups[..] {
        [first, ref middle @ .., last] => {
            (1..=3).contains(&first.len())
                && middle.iter().all(|group| matches!(group.len(), 2 | 3))
                && last.len() == 3
        }
        _ => true,
    };
    let digits = groups.concat() + fraction;
    let exponent = i32::from(exponent.parse::<i16>().ok()?) - i32::try_from(fraction.len()).ok()?;
    (is_grouped && !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit()))
        .then(|| (format!("{sign}{digits}"), exponent))
}

pub fn integer(number: &str, files_mark: Option<char>) -> Result<i64, Flaw> {
    if let Ok(plain) = number.parse() {
        return Ok(plain);
    }
    // `1.024` is no fraction here, but `1.000` may be one.
    let grouped = if number.contains('.') { ',' } else { '.' };
    let mark = decimal_mark(number).or(files_mark.filter(|_| number.ends_with("000"))).unwrap_or(grouped);
    let (mut digits, mut exponent) = digits(number, mark).ok_or(Flaw::NoNumber)?;
    while exponent < 0 && digits.ends_with('0') {
        digits.pop();
        exponent += 1;
    }
    match exponent {
        _ if digits.bytes().all(|byte| byte == b'0') => Ok(0),
        0 => digits.parse().map_err(|_| Flaw::NoNumber),
        1.. => Err(Flaw::Rounded),
        _ => Err(Flaw::NoNumber),
    }
}

pub fn real(number: &str, files_mark: Option<char>) -> Result<f64, Flaw> {
    if !number.contains(['.', ',', 'E'])
        && let Ok(plain) = number.parse()
    {
        return Ok(plain);
    }
    let unmarked = (!number.contains(['.', ','])).then_some('.');
    let mark = decimal_mark(number).or(files_mark).or(unmarked).ok_or(Flaw::Ambiguous)?;
    match digits(number, mark).ok_or(Flaw::NoNumber)? {
        // rocprofv3's own exponents have a small `e`.
        (_, 1..) if number.contains('E') => Err(Flaw::Rounded),
        (digits, exponent) => format!("{digits}e{exponent}").parse().map_err(|_| Flaw::NoNumber),
    }
}
