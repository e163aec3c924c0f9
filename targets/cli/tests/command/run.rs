use std::fs;

use rushlight_compiler::ProgramBuilder;

use crate::folder::{Folder, right_sum};

fn elements(folder: &Folder, name: &str) -> Vec<f32> {
    let bytes = fs::read(folder.path(name)).unwrap();
    npyz::NpyFile::new(&*bytes).unwrap().into_vec().unwrap()
}

/// Checks inputs, outputs and the dump of the intermediate tensors.
pub fn files_go_in_and_out(flags: &str) {
    let folder = Folder::new();
    folder.write("sum.pte", right_sum().build());
    folder.npy("x.npy", "f4", "(2,)", bytemuck::cast_slice(&[0.5f32, -1.0]));
    let arguments = format!("run sum.pte --input x.npy --output-dir out/new --dump dump {flags}");
    folder.rushlight(&arguments, 0).says("output 0: float32[2]\n[10.5, 19.0]\n");
    assert_eq!(elements(&folder, "out/new/output_0.npy"), [10.5, 19.0]);
    assert_eq!(elements(&folder, "dump/0000_aten.add.out_0.npy"), [10.5, 19.0]);

    folder.npy("long.npy", "f4", "(3,)", &[0; 12]);
    let wrong = |name| folder.rushlight(&format!("run sum.pte --input {name} {flags}"), 2);
    wrong("long.npy").complains("(float32[2]): the input has the wrong shape; it is float32[3]");
}

#[test]
fn inputs_and_outputs_are_npy_files() {
    files_go_in_and_out("");
}

#[test]
fn a_bundle_runs_its_first_case_and_a_program_asks_for_inputs() {
    let folder = Folder::new();
    folder.write("sum.bpte", right_sum().build_bundle()).write("sum.pte", right_sum().build());
    folder.rushlight("run sum.bpte", 0).says("[11.0, 22.0]");
    folder.rushlight("run sum.pte", 2).complains("--input").complains("1 input (float32[2])");
    folder.rushlight("run sum.bpte --method encode", 2).complains("it has [\"forward\"]");
}

#[test]
fn a_number_comes_from_an_array_of_one_element() {
    let mut program = ProgramBuilder::new();
    let forward = program.method("forward");
    let number = forward.input_value(7);
    forward.output(number);
    let folder = Folder::new();
    folder.write("echo.pte", program.build());
    folder.npy("int.npy", "i4", "()", &[7, 0, 0, 0]).npy("float.npy", "f4", "()", &[0; 4]);
    folder.rushlight("run echo.pte --input int.npy", 0).says("output 0: int\n7\n");
    folder.rushlight("run echo.pte --input float.npy", 2).complains("takes one int");
}

#[test]
fn a_bad_file_gets_a_message_that_names_the_cause() {
    let (program, bundle) = (right_sum().build(), right_sum().build_bundle());
    let folder = Folder::new();
    for (contents, cause) in [
        (&program[..program.len() - 4], "truncated"),
        (&program[..program.len() / 2], "truncated"),
        (&bundle[..bundle.len() / 2], "truncated"),
        (&[], "truncated"),
        (b"\x1c\0\0\0ABCD and so on", "not an ExecuTorch program"),
        (b"\x1c\0\0\0TFL3 and so on", "damaged or cut short"),
    ] {
        folder.write("bad.pte", contents);
        for command in ["run", "verify", "inspect", "profile"] {
            folder
                .rushlight(&format!("{command} bad.pte"), 2)
                .complains("bad.pte")
                .complains(cause);
        }
    }
    folder.rushlight("run absent.pte", 2).complains("absent.pte: cannot read");
}

#[test]
fn a_file_of_another_kind_is_named_with_what_to_do() {
    let folder = Folder::new();
    folder.write("sum.pte", right_sum().build());
    let pointer = b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n";
    let checkpoint = [&b"PK\x03\x04"[..], &[0; 26], b"model/data.pkl"].concat();
    for (contents, what, remedy) in [
        (&pointer[..], "a Git LFS pointer", "git lfs pull"),
        (b"\x08\x0a\x12\x07pytorch\x1a\x052.9.0", "an ONNX model", "rushlight.export"),
        (&checkpoint, "a PyTorch checkpoint", "rushlight.export"),
        (b"\x80\x02\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20", "a PyTorch checkpoint", "rushlight.export"),
        (b"\x38\0\0\0\0\0\0\0{\"weight\":", "safetensors", "rushlight.export"),
        (b"\n\n<!DOCTYPE html>", "a web page", "raw link"),
    ] {
        folder.write("file", contents);
        for arguments in ["inspect file", "verify file", "optimize file -o out"] {
            folder
                .rushlight(arguments, 2)
                .complains("(.pte) but")
                .complains(what)
                .complains(remedy);
        }
        folder.rushlight("run sum.pte --data file", 2).complains("(.ptd) but").complains(what);
    }
    for name in ["x.npy", "x.npz", "x.bin"] {
        folder.write(name, pointer);
        folder.rushlight(&format!("run sum.pte --input {name}"), 2).complains("git lfs pull");
    }
    folder.write("weights.ptd", right_sum().build_data());
    folder.rushlight("run weights.ptd", 2).complains("but external weights");
    folder.rushlight("run sum.pte --data sum.pte", 2).complains("but a program");
}

#[test]
fn the_digits_example_reads_a_seven() {
    let folder = Folder::new();
    folder.copy("examples/digits/digit_7.npy");
    for model in ["digits_fp32.pte", "digits_int8.pte"] {
        folder.copy(&format!("examples/digits/{model}"));
        folder
            .rushlight(&format!("run {model} --input digit_7.npy --output-dir ."), 0)
            .says("largest at index 7");
        assert!(elements(&folder, "output_0.npy")[7] > 0.9, "{model}");
    }
}
