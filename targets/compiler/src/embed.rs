//! The build script's half of a program in firmware: `rushlight::include_program!` is the other.

use std::path::{Path, PathBuf};
use std::{env, fs};

use rushlight::ops::Operator;
use rushlight::{Bundle, ErrorKind, Isa, Program};

use crate::host::{Direction, Quantization, explain_foreign};
use crate::selection::{Selection, arena_size_with, rehearse};
use crate::{AlignedBytes, Error, Goal, Optimizer, lay_out_for, repair};

/// Prepares a program for `rushlight::include_program!`, from a build script.
///
/// ```no_run
/// rushlight_compiler::Embed::new("kws", "models/kws.pte").build();
/// ```
///
/// A file that cannot be read or loaded becomes a compile error that names the cause, and every
/// missing operator at once. One that was optimized for another core is [laid out again](lay_out_for).
#[derive(Clone)]
#[must_use = "nothing is written until `build`"]
pub struct Embed<'a> {
    name: String,
    path: PathBuf,
    data: Option<PathBuf>,
    goal: Option<Goal>,
    ram: Option<usize>,
    flash: Option<usize>,
    custom: &'a [Operator],
    share_state: Option<bool>,
}

impl<'a> Embed<'a> {
    /// The program at `path`, for the module `name`. A bundle's cases are left out.
    pub fn new(name: &str, path: impl AsRef<Path>) -> Self {
        Self {
            name: name.into(),
            path: path.as_ref().into(),
            data: None,
            goal: None,
            ram: None,
            flash: None,
            custom: &[],
            share_state: None,
        }
    }

    /// Adds the program's external weights, a `.ptd` file.
    pub fn data(self, path: impl AsRef<Path>) -> Self {
        Self { data: Some(path.as_ref().into()), ..self }
    }

    /// Optimizes the program first, for the instruction set of the build's target.
    pub fn optimize(self, goal: Goal) -> Self {
        Self { goal: Some(goal), ..self }
    }

    /// Optimizes it for the fastest plan within so much [RAM](Optimizer::ram).
    pub fn ram(self, bytes: usize) -> Self {
        Self { ram: Some(bytes), goal: self.goal.or(Some(Goal::Balanced)), ..self }
    }

    /// Likewise within so much [flash](Optimizer::flash) for the program.
    pub fn flash(self, bytes: usize) -> Self {
        Self { flash: Some(bytes), goal: self.goal.or(Some(Goal::Balanced)), ..self }
    }

    /// Names the operators that the firmware gives to `Loader::custom_operators`. They count for
    /// the arena's size, and are left out of the module's table.
    pub fn custom_operators(self, custom: &'a [Operator]) -> Self {
        Self { custom, ..self }
    }

    /// Says whether the methods share their state, for a file that does not tell.
    pub fn share_state(self, shared: bool) -> Self {
        Self { share_state: Some(shared), ..self }
    }

    /// Writes the module under `OUT_DIR`, and has Cargo watch the files.
    ///
    /// # Panics
    ///
    /// Outside a build script, or if `OUT_DIR` cannot be written.
    pub fn build(self) {
        for path in [&self.path].into_iter().chain(&self.data) {
            println!("cargo::rerun-if-changed={}", path.display());
        }
        let variable = |name| env::var(name).expect("`Embed::build` runs in a build script");
        let isa = Isa::of_target(&variable("TARGET"), &variable("CARGO_ENCODED_RUSTFLAGS"));
        let folder = Path::new(&variable("OUT_DIR")).join("rushlight");
        fs::create_dir_all(&folder).expect("OUT_DIR can be written");
        for (extension, contents) in self.files(isa) {
            let path = folder.join(&self.name).with_extension(extension);
            fs::write(path, contents).expect("OUT_DIR can be written");
        }
    }

    /// The module and the files that it includes, by extension.
    fn files(&self, isa: Isa) -> Vec<(&'static str, Vec<u8>)> {
        self.try_files(isa).unwrap_or_else(|cause| {
            let message = format!("{}: {cause}", self.path.display());
            // The items spare the user a list of errors that all follow from the first.
            let items = self.source(&Selection::default(), 0);
            let source = format!("compile_error!({message:?});\n{items}");
            vec![("rs", source.into()), ("pte", Vec::new()), ("ptd", Vec::new())]
        })
    }

    fn try_files(&self, isa: Isa) -> Result<Vec<(&'static str, Vec<u8>)>, String> {
        let file = read(&self.path)?;
        let file = repair(&file, self.share_state).map_err(|it| it.to_string())?.unwrap_or(file);
        let mut bytes = match Bundle::parse(&file) {
            Err(error) if error.kind() == ErrorKind::NotABundle => file.clone(),
            bundle => bundle.map_err(|error| error.to_string())?.program().into(),
        };
        let data = self.data.as_deref().map(read).transpose()?;
        let needs = |bytes: &[u8]| {
            let add_data = |program| {
                data.as_ref().map_or(Ok(program), |data| Program::with_data(program, data))
            };
            let program = Program::parse(bytes).and_then(add_data).map_err(|error| {
                explain_foreign(error.kind(), bytes, data.as_deref()).unwrap_or(error.to_string())
            })?;
            let size = arena_size_with(&program, self.custom, isa)?;
            rehearse(&program, self.custom)?;
            let source = self.source(&Selection::of(&program).without(self.custom), size);
            Ok::<_, String>(source + &scales(&program))
        };
        let mut source = needs(&bytes)?;
        if let Some(rewritten) = self.rewrite(&bytes, isa).map_err(|error| error.to_string())? {
            bytes = rewritten;
            source = needs(&bytes)?;
        }
        let data = data.as_deref().unwrap_or_default();
        Ok(vec![("rs", source.into()), ("pte", bytes.to_vec()), ("ptd", data.to_vec())])
    }

    fn rewrite(&self, program: &AlignedBytes, isa: Isa) -> Result<Option<AlignedBytes>, Error> {
        let Some(goal) = self.goal else { return lay_out_for(program, isa, self.custom) };
        let optimizer = Optimizer::new(goal).isa(isa).custom_operators(self.custom);
        let optimizer = self.ram.into_iter().fold(optimizer, Optimizer::ram);
        Ok(Some(self.flash.into_iter().fold(optimizer, Optimizer::flash).optimize(program)?.bytes))
    }

    fn source(&self, selection: &Selection, arena_size: usize) -> String {
        let bytes = |extension| {
            let file = format!("{}.{extension}", self.name);
            format!("&::rushlight::Aligned(*include_bytes!({file:?})).0")
        };
        let with_data = if self.data.is_some() { "?.with_data(DATA)" } else { "" };
        // What would be an error at load on the device is one at compile time.
        let check = selection.feature().map_or(String::new(), |feature| {
            let flag = feature.to_uppercase().replace('-', "_");
            let message = format!("this program needs rushlight's feature `{feature}`");
            format!("const _: () = assert!(::rushlight::{flag}, {message:?});\n")
        });
        format!(
            "{check}/// The program.\n\
             pub static BYTES: &[u8] = {};\n\
             /// Its external weights, or nothing.\n\
             pub static DATA: &[u8] = {};\n\
             {}\
             /// The bytes of RAM that it needs, stack aside.\n\
             pub const ARENA_SIZE: usize = {arena_size};\n\
             /// Memory of exactly that size.\n\
             pub type Arena = ::rushlight::Arena<ARENA_SIZE>;\n\
             /// Parses and verifies the program.\n\
             pub fn program() -> ::rushlight::Result<::rushlight::Program<'static>> {{\n    \
                 ::rushlight::Program::parse(BYTES){with_data}\n\
             }}\n",
            bytes("pte"),
            bytes("ptd"),
            selection.to_source(),
        )
    }
}

/// Constants such as `INPUT0_SCALE`, for the quantized ports of `forward`, or else of the first method.
fn scales(program: &Program<'_>) -> String {
    let mut source = String::new();
    let Some(method) = program.method("forward").ok().or_else(|| program.methods().next()) else {
        return source;
    };
    let sides =
        [(Direction::Input, method.inputs().len()), (Direction::Output, method.outputs().len())];
    for (direction, count) in sides {
        for index in 0..count {
            let Some(found) = Quantization::of(program, &method, direction, index) else {
                continue;
            };
            let name = format!("{}{index}", direction.name().to_uppercase());
            source += &format!(
                "/// `real = scale * (integer - zero_point)`.\n\
                 pub const {name}_SCALE: f32 = {:?};\n\
                 /// The integer that stands for zero.\n\
                 pub const {name}_ZERO_POINT: i32 = {};\n",
                found.scale as f32, found.zero_point
            );
        }
    }
    source
}

fn read(path: &Path) -> Result<AlignedBytes, String> {
    let bytes =
        fs::read(path).map_err(|error| format!("cannot read {}: {error}", path.display()))?;
    Ok(bytes[..].into())
}

#[cfg(test)]
mod tests {
    use rushlight::ops::Kind;

    use super::*;
    use crate::{DType, ProgramBuilder, Tensor};

    const MINE: &[Operator] =
        &[Operator::new("mine::a.out", &[Kind::Tensor, Kind::Out], |_| Ok(()))];

    /// The module for a chain of `operators`.
    fn module(operators: &[&str], configure: fn(Embed<'static>) -> Embed<'static>) -> String {
        let mut program = ProgramBuilder::new();
        let (forward, tensor) = (program.method("forward"), || Tensor::new(DType::F32, &[1000]));
        let input = forward.input(tensor());
        let output = operators.iter().fold(input, |x, name| forward.compute(name, &[&x], tensor()));
        forward.output(output);
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, program.build_bundle()).unwrap();
        let mut files = configure(Embed::new("model", &file)).files(Isa::Dsp);
        String::from_utf8(files.remove(0).1).unwrap()
    }

    fn arena_size(module: &str) -> usize {
        let (_, rest) = module.split_once("ARENA_SIZE: usize = ").unwrap();
        rest.split(';').next().unwrap().parse().unwrap()
    }

    #[test]
    fn one_compile_error_lists_every_missing_operator_as_text() {
        let source = module(&["mine::a.out", "aten::relu.out", "mine::\");b.out"], |it| it);
        let error = source.lines().next().unwrap();
        assert!(error.starts_with("compile_error!(\""), "{error}");
        assert!(error.ends_with(r#"missing: mine::\\\");b.out, mine::a.out");"#), "{error}");
    }

    #[test]
    fn a_call_that_its_shapes_rule_out_is_a_compile_error() {
        let source = module(&["aten::relu.out", "aten::nonzero.out"], |it| it);
        let error = source.lines().next().unwrap();
        assert!(error.starts_with("compile_error!") && error.contains("instruction 1"), "{error}");
    }

    #[test]
    fn custom_operators_stay_out_of_the_table() {
        let source = module(&["mine::a.out", "aten::relu.out"], |it| it.custom_operators(MINE));
        assert!(source.contains("aten::relu.out") && !source.contains("mine::"), "{source}");
    }

    #[test]
    fn a_tensorflow_lite_model_is_imported_with_its_scales() {
        let module = |name| {
            let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/fixtures/tflite");
            let embed = Embed::new("model", path.join(name)).optimize(Goal::Balanced);
            String::from_utf8(embed.files(Isa::Dsp).remove(0).1).unwrap()
        };
        assert!(module("movement_int8.tflite").contains("pub const INPUT0_SCALE: f32 = 0.03;"));
        let refused = module("refused.tflite");
        assert!(refused.starts_with("compile_error!") && refused.contains("FlexErf"), "{refused}");
    }

    #[test]
    fn the_arena_is_that_of_the_optimized_program() {
        let stock = module(&["aten::relu.out"], |it| it);
        let optimized = module(&["aten::relu.out"], |it| it.optimize(Goal::Ram));
        assert_eq!(arena_size(&stock) - arena_size(&optimized), 4000);
    }
}
