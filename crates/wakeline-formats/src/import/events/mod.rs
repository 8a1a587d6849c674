pub(super) fn import(_: &std::path::Path, _: super::Input, _: &mut super::Sink) -> super::Result<()> {
    unimplemented!()
}
