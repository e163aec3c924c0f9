//! Fills in the files of `template/`.

/// Each file's path in the project, and its contents.
pub type Files = Vec<(String, Vec<u8>)>;

/// The names that a template may hold, with their texts.
pub type Fields = Vec<(&'static str, String)>;

/// The text of a file in `template/`.
macro_rules! template {
    ($path:literal) => {
        include_str!(concat!("../../template/", $path))
    };
}
pub(super) use template;

/// `text` with each `{{name}}` replaced. It makes one pass, so a field's text is never read as a name.
pub fn fill(text: &str, fields: &[(&str, String)]) -> String {
    let replace = |piece: &str| {
        let parts = piece.strip_suffix("}}").and_then(|piece| piece.rsplit_once("{{"));
        // Rust doubles braces too, around more than a word.
        let Some((before, name)) = parts.filter(|(_, name)| !name.contains(' ')) else {
            return piece.to_owned();
        };
        let field = fields.iter().find(|(field, _)| *field == name);
        format!("{before}{}", field.expect("the template names only fields").1)
    };
    text.split_inclusive("}}").map(replace).collect()
}
