//! From a symbol to the name that its author wrote.

use wakeline_demangle::fortran;
use wakeline_trace::Text;

/// What compilers append to a copy or a part of a function.
const CLONES: [&str; 8] =
    [".cold", ".constprop.", ".isra.", ".part.", ".lto_priv.", ".localalias", ".llvm.", ".__uniq."];

pub fn demangle(symbol: &[u8]) -> Text {
    let Ok(symbol) = std::str::from_utf8(symbol) else { return Text::escape(symbol) };
    Text::escape(wakeline_demangle::demangle(symbol).as_bytes())
}

/// The same for all of a function's parts and versions.
pub fn function_name(symbol: &[u8], is_fortran: bool) -> Text {
    let Ok(mut symbol) = std::str::from_utf8(symbol) else { return Text::escape(symbol) };
    for suffix in CLONES.into_iter().chain(["@GLIBC", "@@"]) {
        symbol = symbol.split_once(suffix).map_or(symbol, |(whole, _)| whole).trim_end_matches('@');
    }
    // GCC numbers nested functions and static variables.
    let numbered =
        symbol.rsplit_once('.').filter(|(name, number)| !name.contains('.') && number.parse::<u32>().is_ok());
    symbol = numbered.map_or(symbol, |(name, _)| name);
    // Outside a module, a procedure only gains an underscore.
    let plain = symbol
        .strip_suffix('_')
        .filter(|name| is_fortran && fortran(symbol).is_none() && !name.ends_with('_'));
    demangle(plain.unwrap_or(symbol).as_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_language_reads_as_it_was_written() {
        for (symbol, is_fortran, name) in [
            ("_ZN4grid5relaxEi.cold", false, "grid::relax(int)"),
            ("_ZN4grid5relax17h0123456789abcdefE", false, "grid::relax"),
            ("_RNvCs1234_4grid5relax", false, "grid::relax"),
            ("__grid_MOD_relax.constprop.0", false, "grid::relax"),
            ("grid_mp_relax_", true, "grid::relax"),
            ("_QMgridPrelax", false, "grid::relax"),
            ("relax_", true, "relax"),
            ("relax_", false, "relax_"),
            ("inner.0", true, "inner"),
            ("MAIN__", true, "MAIN__"),
            ("main._omp_fn.0", false, "main._omp_fn.0"),
            ("f@@GLIBC_2.34", false, "f"),
        ] {
            assert_eq!(function_name(symbol.as_bytes(), is_fortran).get(), Some(name));
        }
    }
}
