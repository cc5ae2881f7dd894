//! Finds things in the pages of the manual.

/// The text from the line `## heading` to the next heading of that level.
#[track_caller]
pub fn section<'a>(page: &'a str, heading: &str) -> &'a str {
    let start = format!("\n## {heading}\n");
    let (_, rest) = page.split_once(&start).expect(heading);
    rest.split("\n## ").next().unwrap()
}
