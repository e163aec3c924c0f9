//! Says what a file is that was given in the place of a program or its weights, and what to do.

use rushlight::ErrorKind;

const EXPORT: &str = "load the model in PyTorch, and export it with `rushlight.export`";
const CONVERT: &str = "convert it to a .tflite with TensorFlow's `TFLiteConverter`";
const EXPORT_SOURCE: &str = "export the model from PyTorch with `rushlight.export`";

/// Whether `file` is the text that Git LFS checks out until it has fetched the contents.
pub fn is_lfs_pointer(file: &[u8]) -> bool {
    file.starts_with(b"version https://git-lfs")
}

/// A better message than that of `kind`, if that arose because `program` or `data` is a well-known
/// kind of file, and the wrong one.
pub fn explain_foreign(kind: ErrorKind, program: &[u8], data: Option<&[u8]>) -> Option<String> {
    let (subject, file) = match kind {
        ErrorKind::NotAProgram => ("the file is not an ExecuTorch program (.pte)", program),
        ErrorKind::NotData => ("the weights are not ExecuTorch data (.ptd)", data?),
        _ => return None,
    };
    let (what, remedy) = identify(file)?;
    Some(format!("{subject} but {what}: {remedy}"))
}

/// What `file` is, and what to do about it.
fn identify(file: &[u8]) -> Option<(&'static str, &'static str)> {
    // A zip archive lists its members at its end, and PyTorch's first is also near its start.
    let ends = [&file[..file.len().min(1 << 10)], &file[file.len().saturating_sub(1 << 16)..]];
    let names = |name: &[u8]| ends.iter().any(|end| end.windows(name.len()).any(|it| it == name));
    let text = ends[0].trim_ascii_start().to_ascii_lowercase();
    Some(match file {
        _ if is_lfs_pointer(file) => ("a Git LFS pointer", "fetch the file with `git lfs pull`"),
        _ if file.starts_with(b"/annex/objects/") => {
            ("a git-annex pointer", "fetch the file with `git annex get`")
        }
        _ if text.starts_with(b"<!doctype html") || text.starts_with(b"<html") => {
            ("a web page", "download the file itself, by its raw link")
        }
        [_, _, _, _, b'F', b'T', b'0', ..] => {
            ("external weights (.ptd)", "give those as the data of their program")
        }
        [_, _, _, _, b'E', b'T', b'0'..=b'9', ..] | [_, _, _, _, b'B', b'P', b'0', ..] => {
            ("a program", "give the .ptd file that was exported with it")
        }
        [_, _, _, _, b'T', b'F', b'L', b'3', ..] => {
            ("a TensorFlow Lite model", "give that as the model")
        }
        [b'P', b'K', 3, 4, ..] if names(b"archive_format") => (
            "an archive of `torch.export` (.pt2)",
            "load it with `torch.export.load`, and export its model with `rushlight.export`",
        ),
        [b'P', b'K', 3, 4, ..] if names(b"constants.pkl") => ("a TorchScript model", EXPORT_SOURCE),
        [b'P', b'K', 3, 4, ..] if names(b"data.pkl") => ("a PyTorch checkpoint", EXPORT),
        [b'P', b'K', 3, 4, ..] if names(b"model.weights.h5") => ("a Keras model", CONVERT),
        [b'P', b'K', 3, 4, ..] if names(b".npy") => ("NumPy arrays", "give those as inputs"),
        [b'P', b'K', 3, 4, ..] | [0x1f, 0x8b, 8, ..] => ("a compressed archive", "unpack it"),
        // The pickle of the number with which `torch.save` began a file before PyTorch 1.6.
        [0x80, 2, 0x8a, 0x0a, 0x6c, 0xfc, 0x9c, ..] => ("a PyTorch checkpoint", EXPORT),
        [_, _, _, _, 0, 0, 0, 0, b'{', ..] => ("a checkpoint in safetensors", EXPORT),
        [b'G', b'G', b'U', b'F', ..] => ("a GGUF model", EXPORT_SOURCE),
        [0x89, b'H', b'D', b'F', ..] => ("an HDF5 file, such as a Keras model", CONVERT),
        [0x93, b'N', b'U', b'M', b'P', b'Y', ..] => ("a NumPy array", "give that as an input"),
        // ONNX has no identifier. Its protobuf starts with `ir_version`, and one of fields 2 to 8.
        [0x08, 1..=0x1f, 0x12 | 0x1a | 0x22 | 0x28 | 0x32 | 0x3a | 0x42, ..] => {
            ("an ONNX model", EXPORT_SOURCE)
        }
        _ => return None,
    })
}
