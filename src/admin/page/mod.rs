//! The status page. It is part of the binary, and fetches nothing from elsewhere.

/// Should a name ever reach the page as markup, it can still run nothing and send nothing out.
pub const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
                          connect-src 'self'; base-uri 'none'; form-action 'none'";

/// The content type and the text at `path`, which has no final slash.
pub fn file(path: &str) -> Option<(&'static str, &'static str)> {
    Some(match path {
        "" => ("text/html; charset=utf-8", include_str!("index.html")),
        _ => return None,
    })
}
