//! What `Embed` writes. As unit tests, these would compile the whole crate a second time.

use std::path::Path;
use std::sync::{Mutex, PoisonError};
use std::{env, fs};

use rushlight::ops::{Kind, Operator};
use rushlight_compiler::compile::Compiler;
use rushlight_compiler::{DType, Embed, Goal, Isa, MethodBuilder, ProgramBuilder, Tensor};

const MINE: &[Operator] = &[Operator::new("mine::a.out", &[Kind::Tensor, Kind::Out], |_| Ok(()))];

/// The module that `embed`, named `model`, writes in a build script for a Cortex-M4.
fn build(embed: Embed) -> String {
    static ENVIRONMENT: Mutex<()> = Mutex::new(());
    let _only_user = ENVIRONMENT.lock().unwrap_or_else(PoisonError::into_inner);
    let folder = tempfile::tempdir().unwrap();
    #[expect(unsafe_code)]
    // SAFETY: other threads reach the environment only through `std::env`, which locks it.
    unsafe {
        env::set_var("TARGET", "thumbv7em-none-eabihf");
        env::set_var("CARGO_ENCODED_RUSTFLAGS", "");
        env::set_var("OUT_DIR", folder.path());
    }
    embed.build();
    fs::read_to_string(folder.path().join("rushlight/model.rs")).unwrap()
}

/// The module for a chain of `operators`.
fn module(operators: &[&str], configure: fn(Embed<'static>) -> Embed<'static>) -> String {
    let mut program = ProgramBuilder::new();
    let (forward, tensor) = (program.method("forward"), || Tensor::new(DType::F32, &[1000]));
    let input = forward.input(tensor());
    let output = operators.iter().fold(input, |x, name| forward.compute(name, &[&x], tensor()));
    forward.output(output);
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, program.build_bundle()).unwrap();
    build(configure(Embed::new("model", &file)))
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
    let source = module(&["mine::a.out", "aten::sin.out"], |it| it.custom_operators(MINE));
    assert!(source.contains("aten::sin.out") && !source.contains("mine::"), "{source}");
}

#[test]
fn a_tensorflow_lite_model_is_imported_with_its_scales() {
    let module = |name| {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/fixtures/tflite");
        build(Embed::new("model", path.join(name)).optimize(Goal::Balanced))
    };
    assert!(module("movement_int8.tflite").contains("pub const INPUT0_SCALE: f32 = 0.03;"));
    let refused = module("refused.tflite");
    assert!(refused.starts_with("compile_error!") && refused.contains("FlexErf"), "{refused}");
}

#[test]
fn the_arena_is_that_of_the_optimized_program() {
    let stock = module(&["aten::relu.out"], Embed::as_exported);
    let optimized = module(&["aten::relu.out"], |it| it);
    assert_eq!(arena_size(&stock) - arena_size(&optimized), 4000);
}

#[test]
fn an_error_of_the_optimizer_is_a_compile_error_unless_it_is_only_past_its_limit() {
    let compile = |write: fn(&mut MethodBuilder)| {
        let mut program = ProgramBuilder::new();
        write(program.method("forward"));
        Compiler::new(Isa::Dsp).compile(&program.build()).map(|it| it.warnings)
    };
    let copied_often = compile(|method| {
        let bytes = vec![1u8; 50_000];
        (0..100)
            .for_each(|less| method.output(Tensor::new(DType::U8, &[50_000 - less]).data(&bytes)));
    });
    assert!(copied_often.unwrap_err().contains("refer to each other"));
    let tangled = compile(|method| {
        (0..21_000).for_each(|_| _ = method.tensor(Tensor::new(DType::F32, &[1]).named("state")));
    });
    assert!(
        tangled.unwrap()[0]
            .starts_with("is not optimized, because method \"forward\" keeps too many")
    );
}
