//! Names, with `*` for what changes from one run of a program to the next.

/// Compilers add these to the copies that they make of a function.
const CLONE_SUFFIXES: [&str; 7] =
    [".constprop", ".isra", ".part", ".cold", ".llvm.", ".lto_priv", " [clone "];
/// So many hexadecimal digits are a hash or an address.
const LEAST_HASH: usize = 8;
/// `mkstemp` chooses six characters.
const LEAST_RANDOM: usize = 6;

/// A function or kernel, whose other numbers have a meaning.
pub(super) fn symbol(name: &str) -> String {
    let end = CLONE_SUFFIXES.iter().filter_map(|suffix| name.find(suffix)).min();
    let is_file = name.contains("+0x");
    without_addresses(&name[..end.filter(|&end| end > 0 && !is_file).unwrap_or(name.len())])
}

/// `pipe:[*]` for `pipe:[4026]`.
pub(super) fn without_inode(path: &str) -> String {
    if path.starts_with('/') || !path.ends_with(']') { path.into() } else { without_numbers(path) }
}

fn without_addresses(name: &str) -> String {
    let is_hex = |word: &str| word.bytes().all(|byte| byte.is_ascii_hexdigit());
    let is_address = |word: &str| match word.strip_prefix("0x") {
        Some(digits) => is_hex(digits),
        None => {
            word.len() >= LEAST_HASH && is_hex(word) && word.contains(|digit: char| digit.is_ascii_digit())
        }
    };
    let pieces =
        name.split_inclusive(|character: char| !character.is_ascii_alphanumeric()).flat_map(|piece| {
            let word = piece.trim_end_matches(|character: char| !character.is_ascii_alphanumeric());
            [if is_address(word) { "*" } else { word }, &piece[word.len()..]]
        });
    pieces.collect()
}

pub(super) fn without_numbers(name: &str) -> String {
    let mut pattern = String::new();
    for character in without_addresses(name).chars() {
        match character {
            '0'..='9' | '*' if pattern.ends_with('*') => {}
            '0'..='9' => pattern.push('*'),
            _ => pattern.push(character),
        }
    }
    pattern
}

/// Only where the host's name is a whole word.
pub(super) fn without_host(name: &str, host: &str) -> String {
    let (mut pattern, mut done) = (String::new(), 0);
    for (at, _) in name.match_indices(host).filter(|_| !host.is_empty()) {
        let end = at + host.len();
        if !name[..at].ends_with(char::is_alphanumeric) && !name[end..].starts_with(char::is_alphanumeric) {
            pattern.extend([&name[done..at], "*"]);
            done = end;
        }
    }
    pattern + &name[done..]
}

/// All that the names of a program's temporary files share: their length and their extension.
pub(super) fn shape(file: &str) -> String {
    let is_extension = |text: &str| text.len() < LEAST_RANDOM;
    let stem = file.rsplit_once('.').filter(|(_, last)| is_extension(last)).map_or(file, |(stem, _)| stem);
    if stem.len() < LEAST_RANDOM { file.into() } else { "?".repeat(stem.len()) + &file[stem.len()..] }
}
