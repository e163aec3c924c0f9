//! A library as the Arduino IDE and PlatformIO install it: one `.zip`, with a sketch as an example.

use anyhow::{Result, bail};
use rushlight::Program;
use rushlight_compiler::compile::entries;

use super::syntax::element;
use crate::board::Board;
use crate::board::cache::source;
use crate::files::zipped;

/// The names by which Arduino's cores know the chips that run a board's code. A precompiled library is
/// looked for in the folder of that name.
fn chips(board: Board) -> &'static [&'static str] {
    match board.name.split('+').next().unwrap_or_default() {
        "m0" | "m0plus" => &["cortex-m0", "cortex-m0plus", "cortex-m23"],
        "m3" => &["cortex-m3", "cortex-m33"],
        "m4" => &["cortex-m4"],
        "m7" => &["cortex-m7", "imxrt1062"],
        "m33" => &["cortex-m33"],
        "m55" => &["cortex-m55", "cortex-m85"],
        "rv32" if board.target.contains("imafc") => &["esp32p4"],
        "rv32" => &["esp32c2", "esp32c3", "esp32c5", "esp32c6", "esp32c61", "esp32h2"],
        "xtensa" => &["esp32", "esp32s3"],
        _ => &[],
    }
}

/// The `.zip`, for a library of these `files` whose first model is `program`, called `name`.
pub fn library(
    board: Board,
    name: &str,
    program: &Program<'_>,
    files: Vec<(&str, Vec<u8>)>,
) -> Result<Vec<u8>> {
    if chips(board).is_empty() {
        bail!("no Arduino core is known for board {board}");
    }
    let mut placed = vec![
        ("library.properties".to_owned(), properties(board).into_bytes()),
        ("README.md".into(), readme(board).into()),
    ];
    placed.extend(["LICENSE-APACHE", "LICENSE-MIT"].map(|it| (it.into(), source(it).into())));
    placed
        .extend(sketch(name, program).map(|it| ("examples/Predict/Predict.ino".into(), it.into())));
    for (file, bytes) in files {
        match file.ends_with(".a") {
            true => placed
                .extend(chips(board).iter().map(|it| (format!("src/{it}/{file}"), bytes.clone()))),
            false => placed.push((format!("src/{file}"), bytes)),
        }
    }
    zipped(placed.into_iter().map(|(path, bytes)| (format!("Rushlight/{path}"), bytes)), "")
}

/// PlatformIO links the archive only by `ldflags`. The Arduino IDE wants every other field to be there.
fn properties(board: Board) -> String {
    format!(
        "name=Rushlight\nversion={}\nauthor=Rushlight\nmaintainer=Rushlight\n\
         sentence=Your models, compiled for a {}.\nparagraph=Written by rushlight library.\n\
         category=Data Processing\nurl=\narchitectures=*\nincludes=rushlight_models.h\n\
         precompiled=true\nldflags=-lrushlight\n",
        env!("CARGO_PKG_VERSION"),
        board.core
    )
}

fn readme(board: Board) -> String {
    format!(
        "# Rushlight\n\nYour models, compiled for a {}. `src/rushlight_models.h` lists their functions.\n\
         The licences are those of Rushlight's code, and not of the models.\n",
        board.core
    )
}

/// A sketch that runs the model on zeros, if its main method takes one array and gives one.
fn sketch(name: &str, program: &Program<'_>) -> Option<String> {
    let entry = entries(program).into_iter().find(|entry| entry.name == "forward")?;
    let ([input], [output]) = (&entry.inputs[..], &entry.outputs[..]) else { return None };
    let [input, output] = [input.fixed()?, output.fixed()?].map(|it| element(it.dtype()));
    let upper = name.to_ascii_uppercase();
    Some(format!(
        "// Runs the model once a second, and prints where its largest output is.\n\
         #include <rushlight_models.h>\n\n\
         static {name}_model model;\n\
         static {input} input[{upper}_INPUT0_COUNT];\n\
         static {output} output[{upper}_OUTPUT0_COUNT];\n\n\
         void setup() {{\n  Serial.begin(115200);\n}}\n\n\
         void loop() {{\n  \
           // Fill the input from your sensor here.\n  \
           rushlight_status status = {name}_predict(&model, input, output);\n  \
           int best = 0;\n  \
           for (int index = 1; index < {upper}_OUTPUT0_COUNT; index++) {{\n    \
             if (output[index] > output[best]) best = index;\n  }}\n  \
           if (status) {{\n    Serial.println(rushlight_status_message(status));\n  }} else {{\n    \
             Serial.print(\"largest at index \");\n    Serial.println(best);\n  }}\n  \
           delay(1000);\n}}\n"
    ))
}
