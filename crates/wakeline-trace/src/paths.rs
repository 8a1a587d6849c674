//! Paths from a traced host, which are only text here.

/// What follows the last slash. Unlike `Path::file_name`, it is empty after a final one, and may be `..`.
pub fn file_name(path: &str) -> &str {
    path.rsplit_once('/').map_or(path, |(_, name)| name)
}
