use rushlight_compiler::{DType, ProgramBuilder, Tensor};

use crate::folder::{Folder, adder, endless, floats, hungry, right_sum};

/// Checks that each kind of wrong output fails, and that the files after it still run.
pub fn wrong_outputs_fail(flags: &str) {
    let sum = || floats(&[2], &[11.0, 22.0]);
    let cases = [
        (
            vec![floats(&[2], &[11.0, 22.5])],
            "element 1 is outside the tolerance: expected 22.5, got 22.0",
        ),
        (vec![floats(&[2], &[f32::NAN, 22.0])], "expected NaN, got 11.0"),
        (vec![floats(&[1, 2], &[11.0, 22.0])], "expected float32[1, 2], got float32[2]"),
        (vec![Tensor::of(&[2], &[11f64, 22.0]).into()], "its dtype is float32, not float64"),
        (vec![sum(), sum()], "the method gave 1 output, and the case expects 2"),
        (vec![], "the method gave 1 output, and the case expects 0"),
        (vec![sum()], "1 case"),
    ];
    let (folder, mut files) = (Folder::new(), String::new());
    for (index, (expected, _)) in cases.iter().enumerate() {
        folder.write(&format!("{index}.bpte"), adder(expected).build_bundle());
        files += &format!(" {index}.bpte");
    }
    let printed = folder.rushlight(&format!("verify --json {flags} {files}"), 1);
    assert_eq!(printed.complains("1 passed, 6 failed").json().len(), cases.len());
    for (report, (_, detail)) in printed.json().iter().zip(cases) {
        assert_eq!(report["status"], if detail == "1 case" { "pass" } else { "fail" });
        assert!(report["detail"].as_str().unwrap().contains(detail), "{report}");
    }
}

#[test]
fn a_wrong_value_shape_dtype_or_count_fails() {
    wrong_outputs_fail("");
}

#[test]
fn a_flag_overrides_the_manifest_which_overrides_the_default_tolerance() {
    let folder = Folder::new();
    folder.write("near.bpte", adder(&[floats(&[2], &[11.0, 22.5])]).build_bundle());
    folder.rushlight("verify near.bpte", 1).says("0 passed, 1 failed");
    folder.rushlight("verify near.bpte --rtol 0.03", 0).says("1 passed, 0 failed");
    folder.write("manifest.jsonl", "{\"file\": \"near.bpte\", \"rtol\": 0, \"atol\": 0.5}\r\n\r\n");
    folder.rushlight("verify . near.bpte", 0).says("2 passed, 0 failed");
    folder.rushlight("verify . --atol 0.4", 1);
    folder.rushlight("verify . --atol=-1", 2).complains("zero or more");
    folder.write("manifest.jsonl", "\n{\"rtol\": 0}").rushlight("verify .", 2).complains("line 2");
}

#[test]
fn a_refusal_passes_only_where_it_is_expected() {
    let mut lowered = ProgramBuilder::new();
    lowered.method("forward").delegate("XnnpackBackend", b"", &[]);
    let folder = Folder::new();
    folder
        .write("lowered.bpte", lowered.build_bundle())
        .write("sum.bpte", right_sum().build_bundle());
    for (file, tags, status, verdict) in [
        ("lowered.bpte", "\"expect_refusal\"", 0, "refused"),
        ("lowered.bpte", "", 2, "refused"),
        ("sum.bpte", "\"expect_refusal\"", 1, "fail"),
        ("absent.bpte", "\"expect_refusal\"", 2, "refused"),
    ] {
        folder.write("manifest.jsonl", format!("{{\"file\": \"{file}\", \"tags\": [{tags}]}}"));
        let report = &folder.rushlight("verify . --json", status).json()[0];
        assert_eq!([&report["file"], &report["status"]], [file, verdict]);
    }
    folder.rushlight("verify lowered.bpte", 2).complains("XnnpackBackend");
}

#[test]
fn state_carries_over_and_external_weights_come_from_the_manifest() {
    let mut program = ProgramBuilder::new();
    let forward = program.method("forward");
    let total = forward.tensor(Tensor::new(DType::F32, &[1]));
    let step = Tensor::of(&[1], &[3f32]).external("step");
    let sum = forward.compute("aten::add.out", &[&total, &step, &1], Tensor::new(DType::F32, &[1]));
    forward.move_value(sum, total);
    forward.output(sum);
    for total in [3.0, 6.0, 9.0] {
        forward.case(&[], &[floats(&[1], &[total])]);
    }

    let folder = Folder::new();
    folder.write("count.bpte", program.build_bundle()).write("step.ptd", program.build_data());
    folder.rushlight("verify count.bpte", 2).complains(".ptd");
    folder.write("manifest.jsonl", r#"{"file": "count.bpte", "data": "step.ptd"}"#);
    folder.rushlight("verify .", 0).says("3 cases");
}

#[test]
fn a_file_that_checks_nothing_does_not_pass() {
    let mut caseless = ProgramBuilder::new();
    caseless.method("forward");
    let folder = Folder::new();
    folder.write("sum.pte", right_sum().build()).write("none.bpte", caseless.build_bundle());
    folder
        .rushlight("verify sum.pte none.bpte", 2)
        .complains("not a bundle")
        .complains("has no cases");
}

#[test]
fn each_limit_names_the_flag_that_raises_it() {
    let folder = Folder::new();
    folder
        .write("endless.bpte", endless().build_bundle())
        .write("sum.bpte", right_sum().build_bundle());
    folder.write("hungry.bpte", hungry(3 << 20).build_bundle());
    folder.rushlight("verify hungry.bpte --max-memory 2", 2).complains("--max-memory");
    folder.rushlight("verify hungry.bpte --max-memory 4", 0);
    folder
        .rushlight("verify endless.bpte --max-instructions 100", 2)
        .complains("--max-instructions");
    let mut heavy = ProgramBuilder::new();
    let (forward, matrix) = (heavy.method("forward"), || Tensor::new(DType::F32, &[5000, 5000]));
    let input = forward.input(matrix());
    forward.compute("aten::mm.out", &[&input, &input], matrix());
    folder.write("heavy.bpte", heavy.build_bundle());
    folder
        .rushlight("verify heavy.bpte", 2)
        .complains("125000000000 multiply")
        .complains("--max-gmacs");
    let unbounded = "verify endless.bpte sum.bpte --max-instructions 4000000000 --timeout 2";
    folder.rushlight(unbounded, 2).complains("--timeout").says("1 passed, 1 failed");
}
