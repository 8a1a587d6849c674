pub fn export(
    _: &wakeline_trace::Trace,
    _: crate::Window,
    _: &std::path::Path,
    _: bool,
) -> crate::Result<u64> {
    unimplemented!()
}
pub fn export_kineto(
    _: &wakeline_trace::Trace,
    _: crate::Window,
    _: &std::path::Path,
    _: bool,
) -> crate::Result<u64> {
    unimplemented!()
}
pub fn export_pfw(
    _: &wakeline_trace::Trace,
    _: crate::Window,
    _: &std::path::Path,
    _: bool,
) -> crate::Result<u64> {
    unimplemented!()
}
