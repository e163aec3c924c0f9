use rushlight::{Loader, Program, ops};
use rushlight_compiler::AlignedBytes;
use serde_json::json;

use crate::folder::{Folder, chain, right_sum};

#[test]
fn the_reported_ram_runs_and_one_byte_less_does_not() {
    let (folder, bytes) = (Folder::new(), right_sum().build());
    let printed = folder.write("sum.pte", &bytes).rushlight("inspect sum.pte --board m3 --json", 0);
    let method = &printed.json()[0]["methods"][0];
    assert_eq!([&method["operators"], &method["missing"]], [&json!(["aten::add.out"]), &json!([])]);

    let size = method["ram_bytes"].as_u64().unwrap() as usize;
    assert!(method["planned_bytes"].as_u64().unwrap() as usize <= size);
    let load = |size| {
        let loader = Loader::new(Program::parse(&bytes).unwrap(), ops::all());
        loader.load(&mut AlignedBytes::zeroed(size)).map(drop)
    };
    assert_eq!(load(size), Ok(()));
    assert_eq!(load(size - 1).unwrap_err().sizes(), Some((size, size - 1)));
}

#[test]
fn all_missing_operators_are_listed_at_once() {
    let folder = Folder::new();
    folder.write("odd.pte", chain(&["mine::first.out", "aten::relu.out", "mine::second.out"]));
    let report = &folder.rushlight("inspect odd.pte --json", 0).json()[0];
    assert_eq!(report["methods"][0]["missing"], json!(["mine::first.out", "mine::second.out"]));
    folder
        .rushlight("inspect odd.pte", 0)
        .says("MISSING   mine::first.out")
        .says("MISSING   mine::second.out");
    folder.rushlight("run odd.pte", 2).complains("missing: mine::first.out, mine::second.out");
}

#[test]
fn float_in_the_middle_of_an_int8_model_gets_a_warning() {
    let (quantize, dequantize) =
        ("cortex_m::quantize_per_tensor.out", "cortex_m::dequantize_per_tensor.out");
    let folder = Folder::new();
    for (operators, warnings) in [
        (&[quantize, dequantize, "aten::tanh.out", quantize, dequantize][..], 1),
        (&["aten::convolution.out", quantize, dequantize], 1),
        (&[quantize, dequantize, "aten::tanh.out"], 0),
        (&["aten::convolution.out"], 0),
    ] {
        let printed = folder.write("model.pte", chain(operators)).rushlight("inspect model.pte", 0);
        assert_eq!(printed.out.matches("runs in float").count(), warnings, "{operators:?}");
    }
}

#[test]
fn the_float_operators_of_a_quantized_model_are_listed() {
    let (quantize, dequantize) =
        ("cortex_m::quantize_per_tensor.out", "cortex_m::dequantize_per_tensor.out");
    let (folder, copy, tanh) = (Folder::new(), "aten::permute_copy.out", "aten::tanh.out");
    for (operators, listed) in [
        (&[copy, quantize, dequantize, tanh][..], &[tanh][..]),
        (&[quantize, dequantize, copy, quantize], &[copy]),
        (&["quantized_decomposed::mixed_mm.out"], &["quantized_decomposed::mixed_mm.out"]),
        (&[tanh], &[]),
    ] {
        let printed =
            folder.write("model.pte", chain(operators)).rushlight("inspect model.pte --json", 0);
        assert_eq!(printed.json()[0]["methods"][0]["float_operators"], serde_json::json!(listed));
    }
}

#[test]
fn a_dim_order_is_shown_unless_it_is_row_major() {
    let folder = Folder::new();
    folder.copy("tests/fixtures/features/channels_last.bpte").write("sum.pte", right_sum().build());
    folder.rushlight("inspect channels_last.bpte", 0).says("] in dim order [0, 2, 3, 1] (NHWC)\n");
    folder.rushlight("inspect sum.pte", 0).says("input 0   float32[2]\n");
}

#[test]
fn a_call_that_its_shapes_rule_out_is_refused_before_it_runs() {
    let folder = Folder::new();
    folder.write("bad.pte", chain(&["aten::relu.out", "aten::nonzero.out"]));
    folder
        .rushlight("inspect bad.pte", 0)
        .says("cannot be loaded: method \"forward\", instruction 1");
    folder.rushlight("library bad.pte --board m4 -o out", 2).complains("aten::nonzero.out");
}
