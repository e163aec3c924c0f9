//! TensorFlow Lite models, whose expected outputs are those of TensorFlow Lite Micro.

use std::fs;

use serde_json::json;

use crate::folder::{Folder, repository};

/// A folder with every fixture and their manifest.
fn fixtures() -> Folder {
    let folder = Folder::new();
    for entry in fs::read_dir(repository("tests/fixtures/tflite")).unwrap() {
        folder.copy(&format!("tests/fixtures/tflite/{}", entry.unwrap().file_name().display()));
    }
    folder
}

#[test]
fn every_fixture_passes_before_and_after_optimize() {
    let folder = fixtures();
    let reports = folder.rushlight("verify . --json", 0).json();
    let passed = reports.iter().filter(|report| report["status"] == "pass");
    let models: Vec<_> = passed.map(|report| report["file"].as_str().unwrap()).collect();
    assert_eq!(models.len(), reports.len() - 1);
    for model in models {
        let tolerance = if model.contains("int8") { "--rtol 0 --atol 0" } else { "--atol 1e-4" };
        folder.rushlight(&format!("optimize {model} --for ram -o small.bpte"), 0);
        folder.rushlight(&format!("verify small.bpte {tolerance}"), 0).says("3 cases");
    }
}

#[test]
fn a_mean_takes_its_image_row_by_row() {
    let folder = fixtures();
    folder.rushlight("optimize classifier_int8.tflite --for ram -o small.pte", 0);
    let method = &folder.rushlight("inspect small.pte --json", 0).json()[0]["methods"][0];
    assert_eq!(method["operators"], json!(["rushlight::chain.v1"]));
    assert!(method["ram_bytes"].as_u64().unwrap() < 12 * 10 * 48 / 2, "{method}");
}

#[test]
fn a_profile_counts_the_products_of_recurrent_layers() {
    // Six rows meet 4 * 26 * (5 + 26) weights, and two rows 26 * (15 + 3).
    fixtures().rushlight("profile recurrent_int8.tflite", 0).says(" 19,344 ").says(" 936 ");
}

#[test]
fn one_refusal_names_every_cause_with_its_remedy() {
    let printed = fixtures().rushlight("run refused.tflite", 2);
    for cause in [
        r#"My\"Operator\n: custom operators are not imported: cut the model"#,
        "FlexErf: a Flex operator needs all of TensorFlow",
        "GELU: TensorFlow Lite Micro has no such operator",
        "TANH: version 70 of the operator is newer",
        "FULLY_CONNECTED: integer weights with float activations (dynamic-range quantization)",
        "CAST: tensors of float16 are not supported",
    ] {
        printed.complains(cause);
    }
}

#[test]
fn signatures_are_methods_whose_ports_keep_their_names_and_scales() {
    let folder = fixtures();
    folder.rushlight("optimize control_int8.tflite -o control.pte", 0);
    for model in ["control_int8.tflite", "control.pte"] {
        let methods = &folder.rushlight(&format!("inspect {model} --json"), 0).json()[0]["methods"];
        assert_eq!([&methods[0]["name"], &methods[1]["name"]], ["step", "peek"]);
        assert_eq!(methods[0]["input_names"], json!(["x", "count"]));
        assert_eq!(methods[1]["output_names"], json!(["last"]));
    }
    folder.rushlight("optimize reductions_int8.tflite -o reductions.pte", 0);
    folder.rushlight("inspect reductions.pte", 0).says("scale 0.0625, zero point 127");
}

#[test]
fn cases_that_are_wrong_or_missing_are_told() {
    let folder = fixtures();
    for (cases, status, cause) in [
        ("control_float32.npz", 1, "dtype"),
        ("functions_int8.npz", 2, "cannot read the cases in"),
        ("absent.npz", 2, "absent.npz"),
        ("refused.tflite", 2, "not a valid .npz archive"),
    ] {
        let line = json!({"file": "control_int8.tflite", "cases": cases});
        folder.write("manifest.jsonl", line.to_string());
        folder.rushlight("verify control_int8.tflite", status).complains(cause);
    }
}
