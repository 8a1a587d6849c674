pub fn summary(_: &wakeline_analysis::Finding) -> String {
    String::new()
}
pub fn advice(_: &wakeline_analysis::Finding) -> String {
    String::new()
}
