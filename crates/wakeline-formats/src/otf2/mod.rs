pub fn export(
    _: &wakeline_trace::Trace,
    _: crate::Window,
    _: &std::path::Path,
    _: bool,
) -> crate::Result<u64> {
    unimplemented!()
}
