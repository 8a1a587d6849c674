pub fn export_csv(
    _: &wakeline_trace::Trace,
    _: crate::Window,
    _: &std::path::Path,
    _: bool,
) -> crate::Result<u64> {
    unimplemented!()
}
pub fn export_rocpd(
    _: &wakeline_trace::Trace,
    _: crate::Window,
    _: &std::path::Path,
    _: bool,
) -> crate::Result<u64> {
    unimplemented!()
}
