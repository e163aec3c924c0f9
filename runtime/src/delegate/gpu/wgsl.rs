//! Joins a shader's files, and writes out its short loops.
//!
//! `wgpu` gives every loop a second counter, so that it is sure to end. That keeps drivers from
//! unrolling it well: its loads then wait for each other, and its arrays may leave the registers.

/// The text of some files in `shaders`, one after the other.
macro_rules! wgsl {
    ($($file:literal),*) => {
        concat!($(include_str!(concat!("shaders/", $file, ".wgsl"))),*)
    };
}
pub(super) use wgsl;

/// Ends the first line of a loop that is to be written out.
const MARK: &str = " { // Unrolled.";

/// Replaces each `for (var i = 0u; i < COUNT; i++) { // Unrolled.` by a block for each value of `i`.
/// `COUNT` must be declared with a literal, and the loop ends at the next line that is indented as it is.
pub fn unrolled(source: &str) -> String {
    write_out(source, source)
}

/// As [`unrolled`], for some `code` of the `source`.
fn write_out(code: &str, source: &str) -> String {
    let (mut lines, mut result) = (code.lines(), String::new());
    while let Some(line) = lines.next() {
        let Some((name, count)) = counter(line, source) else {
            result.extend([line, "\n"]);
            continue;
        };
        let end = format!("{}}}", &line[..line.len() - line.trim_start().len()]);
        let body = Vec::from_iter(lines.by_ref().take_while(|line| *line != end)).join("\n");
        let body = write_out(&body, source);
        result.extend((0..count).map(|value| format!("{{ const {name} = {value}u;\n{body}}}\n")));
    }
    result
}

/// The variable and the number of turns, if `line` starts a marked loop.
fn counter<'a>(line: &'a str, source: &str) -> Option<(&'a str, u32)> {
    let header = line.strip_suffix(MARK)?.trim_start().strip_prefix("for (var ")?;
    let (name, rest) = header.split_once(" = 0u; ")?;
    let (count, _) = rest.split_once(" < ")?.1.split_once(';')?;
    let (_, declaration) = source.split_once(&format!("const {count}: u32 = "))?;
    Some((name, declaration.split_once("u;")?.0.parse().ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::delegate::gpu::shader::Shader;

    #[test]
    fn a_marked_loop_becomes_blocks() {
        let plain = "const TWO: u32 = 2u;\nfor (var k = 0u; k < TWO; k++) {\n}\n";
        let marked =
            "  for (var i = 0u; i < TWO; i++) { // Unrolled.\n    if i {\n    }\n  }\nend\n";
        let blocks =
            "{ const i = 0u;\n    if i {\n    }\n}\n{ const i = 1u;\n    if i {\n    }\n}\nend\n";
        assert_eq!(unrolled(&[plain, marked].concat()), [plain, blocks].concat());
    }

    #[test]
    fn no_shader_has_a_mark_that_is_not_understood() {
        for shader in Shader::all() {
            assert!(!shader.source().contains("Unrolled"), "{shader:?}");
        }
    }
}
