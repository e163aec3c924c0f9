use std::fs;

use rushlight_compiler::{DType, ProgramBuilder, Tensor};

use crate::folder::Folder;

#[test]
fn work_and_lifetimes_follow_the_shapes_and_names_stay_text() {
    let mut program = ProgramBuilder::new();
    let method = program.method("<script>alert(1)</script>");
    let input = method.input(Tensor::new(DType::F32, &[2, 3]));
    let out = || Tensor::new(DType::F32, &[2, 4]);
    let product =
        method.compute("aten::mm.out", &[&input, &Tensor::of(&[3, 4], &[1f32; 12])], out());
    let rectified = method.compute("aten::relu.out", &[&product], out());
    method.output(rectified);

    let folder = Folder::new();
    let printed = folder
        .write("mm.pte", program.build())
        .rushlight("profile mm.pte --json --html mm.html", 0);
    let report = &printed.json()[0];
    let step = &report["steps"][0];
    assert_eq!([&step["macs"], &step["bytes_read"], &step["bytes_written"]], [24, 72, 32]);
    let buffers = report["buffers"].as_array().unwrap().iter();
    let lifetimes: Vec<_> = buffers.map(|buffer| [&buffer["first"], &buffer["last"]]).collect();
    assert_eq!(lifetimes, [[0, 0], [0, 1], [1, 1]]);

    let page = fs::read_to_string(folder.path("mm.html")).unwrap();
    assert!(page.contains("&lt;script&gt;") && !page.contains("<script"));
    assert_eq!(page.matches("<rect").count(), 3);
    folder.rushlight("profile mm.pte", 0).says("aten::relu.out").says("total");
}

#[test]
fn packing_the_weights_keeps_the_macs() {
    let folder = Folder::new();
    let macs = |file: &str| {
        folder.rushlight(&format!("profile {file} --json"), 0).json()[0]["total"]["macs"].clone()
    };
    for name in ["odd_separable_m4.bpte", "odd_linear_m4.bpte"] {
        folder.copy(&format!("tests/fixtures/benchmark/{name}"));
        for board in ["m4", "m55"] {
            folder
                .rushlight(&format!("optimize {name} --board {board} --for speed -o fast.bpte"), 0);
            assert_eq!(macs("fast.bpte"), macs(name), "{name} for {board}");
        }
    }
}
