//! From a symbol to the name that its author wrote. `--kernels` is matched both in the program and in the
//! collector, which must agree on that name.

#![forbid(unsafe_code)]

use std::borrow::Cow;

pub fn demangle(symbol: &str) -> Cow<'_, str> {
    let rust = || rustc_demangle::try_demangle(symbol).ok().map(|name| format!("{name:#}"));
    let cpp = || cpp_demangle::Symbol::new(symbol).ok()?.demangle_with_options(&Default::default()).ok();
    // The demangler would also read a plain `f` as the type `float`.
    let is_mangled = symbol.starts_with("_Z") || symbol.starts_with("_R");
    let name = if is_mangled { rust().or_else(cpp) } else { fortran(symbol) };
    name.map_or(symbol.into(), Into::into)
}

/// A procedure in a module, as gfortran, Intel's compilers and flang write it.
pub fn fortran(symbol: &str) -> Option<String> {
    let (module, procedure) = None
        .or_else(|| symbol.strip_prefix("__")?.split_once("_MOD_"))
        .or_else(|| symbol.strip_suffix('_')?.split_once("_mp_"))
        .or_else(|| symbol.strip_prefix("_QM")?.rsplit_once('P'))
        .or_else(|| Some(("", symbol.strip_prefix("_QP")?)))?;
    Some(if module.is_empty() { procedure.into() } else { format!("{module}::{procedure}") })
}
