//! Files that are whole, cut short, or of another kind.

use rushlight::kernels::chain::{KernelSet, Kind};
use rushlight::{AlignedVec, Bundle, Isa, Loader, Place, Program, ops};
use rushlight_compiler::selection::chain_at;
use rushlight_compiler::{Goal, Optimizer};
use rushlight_tests::networks::random_bundle;
use rushlight_tests::{fixture, read};

use crate::*;

#[test]
fn constants_may_lie_in_a_segment_or_inline() {
    for inline in [false, true] {
        let mut program = ProgramBuilder::new();
        shift(program.method("forward"), offsets());
        if inline {
            program.inline_constants();
        }
        let found = with_instance(&program.build(), |model| call(model, "forward", &[1.0; 3]));
        assert_eq!(found, Ok(vec![11.0, 21.0, 31.0]));
    }
}

#[test]
fn every_truncation_is_refused_as_one() {
    let bytes = program(|method| shift(method, offsets()));
    let end = bytes.windows(4).rposition(|word| word == 30f32.to_le_bytes()).unwrap() + 4;
    for len in 0..end {
        let error = refusal(&bytes[..len]);
        assert!(error.to_string().contains("truncated"), "{len} bytes: {error}");
    }
}

#[test]
fn another_format_or_version_is_named() {
    let mut builder = ProgramBuilder::new();
    shift(builder.method("forward"), offsets());
    let with_identifier = |identifier: &[u8]| {
        let mut bytes = AlignedVec::copy_of(&builder.build()).unwrap();
        bytes[4..8].copy_from_slice(identifier);
        refusal(&bytes).kind()
    };
    assert_eq!(with_identifier(b"TFL3"), ErrorKind::NotAProgram);
    assert_eq!(with_identifier(b"ET13"), ErrorKind::UnsupportedVersion);
    assert_eq!(with_identifier(b"ET11"), ErrorKind::OldVersion);
    assert_eq!(refusal(&builder.build_bundle()).kind(), ErrorKind::NotAProgram);
    assert_eq!(kind(Bundle::parse(&builder.build())), Some(ErrorKind::NotABundle));
}

#[test]
fn segments_without_a_known_header_are_refused() {
    let written = program(|method| shift(method, offsets()));
    let mut bytes = AlignedVec::copy_of(&without_checksum(&written)).unwrap();
    bytes[8..12].copy_from_slice(b"eh01");
    assert_eq!(refusal(&bytes).kind(), ErrorKind::Malformed);
}

#[test]
fn every_flipped_bit_of_an_optimized_file_is_refused() {
    // The optimizer finds nothing to gain in the first, which ExecuTorch's way of writing left with no checksum.
    let mut stock = ProgramBuilder::new();
    stock.as_exported();
    let forward = stock.method("forward");
    let input = forward.input(floats(&[3]));
    forward.output(input);
    let network = random_bundle(1);
    for given in [&stock.build(), Bundle::parse(&network).unwrap().program()] {
        for goal in [Goal::Balanced, Goal::Portable] {
            let mut bytes = Optimizer::new(goal).optimize(given).unwrap().bytes;
            for bit in 0..8 * bytes.len() {
                bytes[bit / 8] ^= 1 << (bit % 8);
                let found = kind(Program::parse(&bytes));
                assert!(
                    found == Some(ErrorKind::Checksum) || found.is_some() && bit / 8 < 48,
                    "{bit}"
                );
                bytes[bit / 8] ^= 1 << (bit % 8);
            }
            // A slot of flash is longer than the file in it.
            assert!(
                Program::parse(&AlignedVec::copy_of(&[&bytes[..], &[0xff; 99]].concat()).unwrap())
                    .is_ok()
            );
        }
    }
}

#[test]
fn a_missing_kind_of_layer_is_named() {
    let network =
        Optimizer::new(Goal::Balanced).optimize(&read(&fixture("benchmark/odd_separable_m4.bpte")));
    let network = network.unwrap().bytes;
    let program = Program::parse(Bundle::parse(&network).unwrap().program()).unwrap();
    let chain = chain_at(&program, &program.method("forward").unwrap(), 0).unwrap();
    let missing = chain.kinds().find(|it| it.name().contains("depthwise")).unwrap();
    let others = Vec::from_iter(Kind::ALL.iter().copied().filter(|&it| it != missing));
    let operators = [ops::chain::with_kernels(Box::leak(Box::new(KernelSet::of(&others))))];
    let error = Loader::new(program, &operators).requirements(Isa::NATIVE).unwrap_err();
    assert_eq!((error.code(), error.argument()), (0x14, None));
    let cause = format!("no code for a kind of layer in the chain: {}", missing.name());
    assert!(error.to_string().ends_with(&cause), "{error}");
}

#[test]
fn a_misaligned_file_is_refused() {
    let bytes = program(|method| shift(method, offsets()));
    let moved = AlignedVec::copy_of(&[&[0; 4], &bytes[..]].concat()).unwrap();
    assert_eq!(refusal(&moved[4..]).kind(), ErrorKind::Misaligned);
}

#[test]
fn external_weights_come_from_the_matching_file() {
    let with = |weights: Tensor| {
        let mut builder = ProgramBuilder::new();
        shift(builder.method("forward"), weights);
        builder
    };
    let bytes = with(offsets().external("bias")).build();
    let run = |data: &[u8]| {
        let loader = Loader::new(Program::parse(&bytes)?.with_data(data)?, ops::all());
        let mut arena = AlignedVec::zeroed(loader.requirements(Isa::NATIVE)?.total())?;
        call(&mut loader.load(&mut arena)?, "forward", &[1.0; 3])
    };
    let retrained = with(Tensor::of(&[3], &[4f32, 5.0, 6.0]).external("bias"));
    let reshaped = with(Tensor::of(&[1, 3], &[0f32; 3]).external("bias"));
    assert_eq!(run(&retrained.build_data()), Ok(vec![5.0, 6.0, 7.0]));
    assert_eq!(kind(run(&reshaped.build_data())), Some(ErrorKind::DataMismatch));
    let renamed = with(offsets().external("other"));
    assert_eq!(kind(run(&renamed.build_data())), Some(ErrorKind::MissingData));
    assert_eq!(kind(run(&bytes)), Some(ErrorKind::NotData));
    assert_eq!(refusal(&bytes).kind(), ErrorKind::MissingData);
}

#[test]
fn weights_of_an_older_executorch_are_named() {
    // A root of four fields: no version, an alignment of 16, no tensors and no segments.
    let words =
        [20, u32::from_le_bytes(*b"FT01"), 16 << 16 | 12, 4 << 16, 12 << 16 | 8, 12, 16, 8, 4, 0];
    let data = AlignedVec::copy_of(&words.map(u32::to_le_bytes).concat()).unwrap();
    let bytes = program(|method| shift(method, offsets().external("bias")));
    let error = Program::parse(&bytes).unwrap().with_data(&data).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::OldData);
    assert!(error.to_string().contains(".ptd") && error.to_string().contains("export again"));
}

#[test]
fn missing_operators_refuse_the_load_and_are_all_listed() {
    let bytes = program(|method| {
        let x = method.input(floats(&[3]));
        let x = add(method, x, x, floats(&[3]));
        let x = method.compute("mine::first.out", &[&x], floats(&[3]));
        method.compute("mine::second.out", &[&x], floats(&[3]));
    });
    let (error, program) = (refusal(&bytes), Program::parse(&bytes).unwrap());
    assert_eq!((error.code(), error.place()), (0x14, Place::Instruction(1)));
    assert!(error.describe(&program).to_string().contains("(mine::first.out)"));
    let loader = Loader::new(program, ops::all());
    let missing: Vec<_> = loader.missing_operators().map(|name| name.to_string()).collect();
    assert_eq!(missing, ["mine::first.out", "mine::second.out"]);
}

#[test]
fn a_missing_backend_is_named() {
    let bytes = program(|method| method.delegate("EthosUBackend", &[], &[]));
    let error = refusal(&bytes);
    assert_eq!(error.kind(), ErrorKind::MissingBackend);
    let description = error.describe(&Program::parse(&bytes).unwrap()).to_string();
    assert!(description.contains("EthosUBackend"), "{description}");
}
