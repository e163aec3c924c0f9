//! The API on the host, called as C calls it. The command's tests build and run real C.

#![allow(unsafe_code, clippy::undocumented_unsafe_blocks, reason = "every pointer is to a local")]

use std::ffi::{CStr, c_char};
use std::mem::zeroed;
use std::path::Path;
use std::ptr::{null, null_mut};
use std::slice;

use bytemuck::Pod;
use rushlight::tensor::DType;
use rushlight::{AlignedVec, Bundle};
use rushlight_c::*;

/// An instance with all that it borrows.
struct Model {
    instance: *mut Instance,
    program: AlignedVec,
    arena: AlignedVec,
}

fn read(name: &str) -> AlignedVec {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/fixtures/features");
    AlignedVec::copy_of(&std::fs::read(folder.join(name)).unwrap()).unwrap()
}

impl Model {
    fn open(feature: &str) -> Self {
        let bundle = read(&format!("{feature}.bpte"));
        let program = AlignedVec::copy_of(Bundle::parse(&bundle).unwrap().program()).unwrap();
        let instance = Box::into_raw(Box::new(unsafe { zeroed() }));
        let model = Self { instance, program, arena: AlignedVec::default() };
        let (start, len) = (model.program.as_ptr(), model.program.len());
        model.ok(unsafe { rushlight_open(instance, start.cast(), len) });
        model
    }

    fn loaded(feature: &str) -> Self {
        let mut model = Self::open(feature);
        let status = model.load(0);
        model.ok(status);
        model
    }

    /// Loads in an arena that is `short` bytes under the size needed.
    fn load(&mut self, short: usize) -> Status {
        let mut size = 0;
        self.ok(unsafe { rushlight_arena_size(self.instance, &mut size) });
        self.arena = AlignedVec::zeroed(size).unwrap();
        unsafe { rushlight_load(self.instance, self.arena.as_mut_ptr().cast(), size - short) }
    }

    fn set<T: Pod>(&self, index: usize, dtype: Dtype, data: &[T]) -> Status {
        unsafe {
            rushlight_set_input(self.instance, index, dtype, data.as_ptr().cast(), data.len())
        }
    }

    fn execute(&self) -> Status {
        unsafe { rushlight_execute(self.instance) }
    }

    fn get<T: Pod, const N: usize>(&self, index: usize, dtype: Dtype) -> [T; N] {
        let mut data = [T::zeroed(); N];
        let start = data.as_mut_ptr().cast();
        self.ok(unsafe { rushlight_get_output(self.instance, index, dtype, start, N) });
        data
    }

    #[track_caller]
    fn ok(&self, status: Status) {
        assert_eq!(status, RUSHLIGHT_OK, "{}", error(self.instance));
    }

    #[track_caller]
    fn fails(&self, status: Status, expected: Status, words: &str) {
        let text = error(self.instance);
        assert!(status == expected && text.contains(words), "status {status:#x}: {text}");
    }
}

impl Drop for Model {
    fn drop(&mut self) {
        drop(unsafe { Box::from_raw(self.instance) });
    }
}

fn error(instance: *const Instance) -> String {
    let mut text = [1 as c_char; 256];
    let len = unsafe { rushlight_describe_error(instance, text.as_mut_ptr(), text.len()) };
    let text = unsafe { CStr::from_ptr(text.as_ptr()) }.to_str().unwrap();
    assert_eq!(text.len(), len);
    text.to_owned()
}

#[test]
fn state_lasts_until_reset() {
    let model = Model::loaded("state_initialized");
    let run = || {
        model.ok(model.set(0, RUSHLIGHT_FLOAT32, &[1f32; 4]));
        model.ok(model.execute());
        model.get::<f32, 4>(0, RUSHLIGHT_FLOAT32)
    };
    assert_eq!([run(), run()], [[2., 4., 6., 8.], [4., 6., 8., 10.]]);
    model.ok(unsafe { rushlight_seed(model.instance, 7) });
    assert_eq!(run(), [6., 8., 10., 12.]);
    model.ok(unsafe { rushlight_reset(model.instance) });
    assert_eq!(run(), [2., 4., 6., 8.]);
}

#[test]
fn scalars_are_single_elements() {
    let model = Model::loaded("scalar_io");
    let mut counts = (0, 0);
    model.ok(unsafe { rushlight_signature(model.instance, &mut counts.0, &mut counts.1) });
    assert_eq!(counts, (2, 4));
    model.ok(model.set(0, RUSHLIGHT_FLOAT32, &[1f32, 2., 3.]));
    model.fails(model.set(1, RUSHLIGHT_INT32, &[7]), RUSHLIGHT_INVALID_TYPE, "int64, not int32");
    model.ok(model.set(1, RUSHLIGHT_INT64, &[7i64]));
    model.ok(model.execute());
    assert_eq!(model.get::<f32, 3>(0, RUSHLIGHT_FLOAT32), [7., 14., 21.]);
    assert_eq!(model.get::<i64, 1>(1, RUSHLIGHT_INT64), [1]);
    assert_eq!(model.get::<u8, 1>(2, RUSHLIGHT_BOOL), [1]);
    assert_eq!(model.get::<f64, 1>(3, RUSHLIGHT_FLOAT64), [0.5]);
}

#[test]
fn methods_are_selected_by_name() {
    let model = Model::loaded("constant_methods");
    let select = |name: &CStr| unsafe { rushlight_select(model.instance, name.as_ptr()) };
    model.fails(select(c"speed"), RUSHLIGHT_NOT_FOUND, "no method");
    model.fails(model.execute(), RUSHLIGHT_INVALID_STATE, "rushlight_select");
    model.ok(select(c"rate"));
    model.ok(model.execute());
    assert_eq!(model.get::<i64, 1>(0, RUSHLIGHT_INT64), [16000]);
}

#[test]
fn dynamic_tensors_are_filled_and_read_in_place_by_steps() {
    let model = Model::loaded("dynamic_view");
    let (instance, mut tensor, mut done) = (model.instance, unsafe { zeroed::<Tensor>() }, false);
    model.ok(unsafe { rushlight_input(instance, 0, &mut tensor) });
    assert_eq!(unsafe { slice::from_raw_parts(tensor.sizes, tensor.rank) }, [4, 6]);
    model.ok(unsafe { rushlight_resize_input(instance, 0, [2, 2].as_ptr(), 2) });
    model.ok(unsafe { rushlight_input(instance, 0, &mut tensor) });
    assert_eq!((tensor.dtype, tensor.count), (RUSHLIGHT_FLOAT32, 4));
    assert_eq!(unsafe { slice::from_raw_parts(tensor.dim_order, tensor.rank) }, [0, 1]);
    unsafe { tensor.data.cast::<[f32; 4]>().write([1., 2., 3., 4.]) };
    model.ok(unsafe { rushlight_commit_input(instance, 0) });
    while !done {
        let early = unsafe { rushlight_output(instance, 0, &mut tensor) };
        model.fails(early, RUSHLIGHT_INVALID_STATE, "not run to its end");
        model.ok(unsafe { rushlight_step(instance, &mut done) });
    }
    model.ok(unsafe { rushlight_output(instance, 0, &mut tensor) });
    assert_eq!(unsafe { slice::from_raw_parts(tensor.sizes, tensor.rank) }, [4]);
    assert_eq!(unsafe { tensor.data.cast::<[f32; 4]>().read() }, [2., 3., 4., 5.]);
    // The sizes last until they are changed.
    model.ok(model.set(0, RUSHLIGHT_FLOAT32, &[0f32; 4]));
}

#[test]
fn asking_about_an_input_neither_sets_it_nor_unsets_it() {
    let model = Model::loaded("state_zeroed");
    let ask = || model.ok(unsafe { rushlight_input(model.instance, 0, &mut zeroed()) });
    for total in [2., 4.] {
        ask();
        model.fails(model.execute(), RUSHLIGHT_INVALID_STATE, "the input is not set");
        model.ok(model.set(0, RUSHLIGHT_FLOAT32, &[1f32; 4]));
        ask();
        model.ok(model.execute());
        assert_eq!(model.get::<f32, 4>(0, RUSHLIGHT_FLOAT32), [total; 4]);
    }
}

#[test]
fn weights_come_from_a_data_file() {
    let (mut model, data) = (Model::open("external_weights"), read("external_weights.ptd"));
    let mut arena = AlignedVec::zeroed(4096).unwrap();
    let status = unsafe { rushlight_load(model.instance, arena.as_mut_ptr().cast(), arena.len()) };
    model.fails(status, RUSHLIGHT_INVALID_DATA, ".ptd");
    model.ok(unsafe { rushlight_add_data(model.instance, data.as_ptr().cast(), data.len()) });
    let status = model.load(0);
    model.ok(status);
    model.ok(model.set(0, RUSHLIGHT_FLOAT32, &[0f32; 6]));
    model.ok(model.execute());
}

#[test]
fn mistakes_are_named_and_leave_the_instance_usable() {
    let mut model = Model::open("state_zeroed");
    assert_eq!(error(model.instance), "");
    model.fails(model.execute(), RUSHLIGHT_INVALID_STATE, "rushlight_load");
    let status = model.load(1);
    let sizes = format!("{} bytes needed, {} given", model.arena.len(), model.arena.len() - 1);
    model.fails(status, RUSHLIGHT_OUT_OF_MEMORY, &sizes);
    let status = model.load(0);
    model.ok(status);

    let (float, ones) = (RUSHLIGHT_FLOAT32, [1f32; 4]);
    model.fails(model.set(1, float, &ones), RUSHLIGHT_NOT_FOUND, "input 1");
    model.fails(model.set(0, float, &ones[1..]), RUSHLIGHT_INVALID_ARGUMENT, "4 needed, 3 given");
    model.fails(model.set(0, RUSHLIGHT_INT8, &[1i8; 4]), RUSHLIGHT_INVALID_TYPE, "not int8");
    model.fails(model.set(0, 200, &ones), RUSHLIGHT_INVALID_TYPE, "not number 200");
    let no_data = unsafe { rushlight_set_input(model.instance, 0, float, null(), 4) };
    model.fails(no_data, RUSHLIGHT_INVALID_ARGUMENT, "null");
    let no_tensor = unsafe { rushlight_input(model.instance, 0, null_mut()) };
    model.fails(no_tensor, RUSHLIGHT_INVALID_ARGUMENT, "null");
    model.fails(
        model.execute(),
        RUSHLIGHT_INVALID_STATE,
        "method \"forward\", input 0 (float32[4])",
    );
    model.ok(model.set(0, float, &ones));
    model.ok(model.execute());
    assert_eq!(model.get::<f32, 4>(0, float), [2.; 4]);
}

#[test]
fn a_refused_file_closes_the_instance() {
    let model = Model::loaded("state_zeroed");
    let (start, len) = (model.program.as_ptr(), model.program.len());
    let truncated = unsafe { rushlight_open(model.instance, start.cast(), len / 2) };
    model.fails(truncated, RUSHLIGHT_INVALID_PROGRAM, "truncated");
    assert_eq!(model.execute(), RUSHLIGHT_INVALID_STATE);
}

#[test]
fn an_instance_that_is_null_zeroed_or_moved_is_refused() {
    let model = Model::loaded("state_zeroed");
    assert_eq!(unsafe { rushlight_open(null_mut(), null(), 0) }, RUSHLIGHT_INVALID_ARGUMENT);
    for mut instance in unsafe { [zeroed(), model.instance.read()] } {
        assert_eq!(unsafe { rushlight_execute(&mut instance) }, RUSHLIGHT_INVALID_STATE);
        assert!(error(&instance).contains("not open"));
    }
}

#[test]
fn descriptions_are_cut_as_snprintf_cuts() {
    let (whole, mut text) = (error(null()), [1u8; 6]);
    assert_eq!(unsafe { rushlight_describe_error(null(), null_mut(), 0) }, whole.len());
    let len = unsafe { rushlight_describe_error(null(), text.as_mut_ptr().cast(), 5) };
    assert_eq!((len, &text), (whole.len(), b"a po\0\x01"));
}

#[test]
fn constants_match_the_runtime() {
    use DType::*;
    let dtypes = [
        (RUSHLIGHT_UINT8, U8),
        (RUSHLIGHT_INT8, I8),
        (RUSHLIGHT_INT16, I16),
        (RUSHLIGHT_INT32, I32),
        (RUSHLIGHT_INT64, I64),
        (RUSHLIGHT_FLOAT16, F16),
        (RUSHLIGHT_FLOAT32, F32),
        (RUSHLIGHT_FLOAT64, F64),
        (RUSHLIGHT_BOOL, Bool),
        (RUSHLIGHT_BFLOAT16, BF16),
        (RUSHLIGHT_UINT16, U16),
        (RUSHLIGHT_UINT32, U32),
        (RUSHLIGHT_UINT64, U64),
    ];
    dtypes.iter().for_each(|&(number, dtype)| assert_eq!(number, dtype.code()));

    use rushlight::ErrorKind::*;
    let statuses = [
        (RUSHLIGHT_NOT_SUPPORTED, UnsupportedVersion),
        (RUSHLIGHT_OPERATOR_MISSING, MissingOperator),
        (RUSHLIGHT_OVER_LIMIT, TooLarge),
    ];
    for (status, kind) in statuses {
        assert_eq!(status, kind.code().into());
        assert_ne!(unsafe { CStr::from_ptr(rushlight_status_message(status)) }, c"unknown status");
    }
}
