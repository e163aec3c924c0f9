//! Random float programs: views, concatenations, layers, state, branches and loops.

use fastrand::Rng;
use rushlight_compiler::{Argument, DType, MethodBuilder, ProgramBuilder, Tensor, ValueId};

use crate::float;

/// A contiguous tensor that the next step may read.
#[derive(Clone)]
struct Known {
    id: ValueId,
    sizes: Vec<i32>,
}

struct Generator<'a> {
    method: &'a mut MethodBuilder,
    random: &'a mut Rng,
    known: Vec<Known>,
    /// How many branches and loops enclose the next step.
    depth: usize,
}

fn list(sizes: &[i32]) -> Vec<i64> {
    sizes.iter().map(|&size| size.into()).collect()
}

/// One or two methods. Half of all programs are mostly image layers.
pub fn program(random: &mut Rng) -> ProgramBuilder {
    let mut program = ProgramBuilder::new();
    for name in &["forward", "other"][..random.usize(1..=2)] {
        let images = random.bool();
        let method = program.method(name);
        let mut generator = Generator { method, random, known: Vec::new(), depth: 0 };
        for _ in 0..generator.random.usize(1..=2) {
            let mut size = |most| generator.random.i32(1..=most);
            let sizes = if images {
                [1 + size(6) / 6, size(4), 4 + size(16), size(9)]
            } else {
                [2, 3, 1, 4].map(size)
            };
            let id = generator.method.input(float(&sizes));
            generator.known.push(Known { id, sizes: sizes.to_vec() });
        }
        for _ in 0..generator.random.usize(1..14) {
            if images && generator.random.u8(..8) != 0 {
                generator.layer()
            } else {
                generator.step()
            }
        }
        let outputs = [generator.pick().id, generator.known.last().unwrap().id];
        outputs[generator.random.usize(..2)..].iter().for_each(|&id| generator.method.output(id));
    }
    program
}

impl Generator<'_> {
    /// Mostly the latest tensor, so that chains form.
    fn pick(&mut self) -> Known {
        let back = if self.random.u8(..4) == 0 { self.random.usize(..self.known.len()) } else { 0 };
        self.known[self.known.len() - 1 - back].clone()
    }

    fn pick_where(&mut self, wanted: impl Fn(&[i32]) -> bool) -> Known {
        let fitting: Vec<_> = self.known.iter().filter(|it| wanted(&it.sizes)).collect();
        self.random.choice(fitting).unwrap().clone()
    }

    fn constant(&mut self, sizes: &[i32]) -> Tensor {
        let count = sizes.iter().product::<i32>();
        Tensor::of(sizes, &(0..count).map(|_| self.random.f32() - 0.5).collect::<Vec<_>>())
    }

    fn compute(&mut self, operator: &str, arguments: &[&dyn Argument], sizes: &[i32]) -> ValueId {
        let id = self.method.compute(operator, arguments, float(sizes));
        self.known.push(Known { id, sizes: sizes.to_vec() });
        id
    }

    fn step(&mut self) {
        let Known { id: x, mut sizes } = self.pick();
        let dim = self.random.usize(..sizes.len());
        let (size, axis) = (sizes[dim], dim as i64);
        match self.random.u8(..13) {
            0 | 1 => self.elementwise(),
            2 => {
                let mut dims: Vec<i64> = (0..sizes.len() as i64).collect();
                self.random.shuffle(&mut dims);
                let permuted: Vec<i32> = dims.iter().map(|&dim| sizes[dim as usize]).collect();
                self.compute("aten::permute_copy.out", &[&x, &dims], &permuted);
            }
            3 => {
                let start = self.random.i32(0..size);
                let (end, step) = (self.random.i32(start + 1..=size), self.random.i32(1..=2));
                sizes[dim] = (end - start + step - 1) / step;
                let [start, end, step] = [start, end, step].map(i64::from);
                self.compute(
                    "aten::slice_copy.Tensor_out",
                    &[&x, &axis, &start, &end, &step],
                    &sizes,
                );
            }
            4 => self.concatenate(x, sizes, dim),
            5 if size > 1 => {
                let first = self.random.i32(1..size);
                let parts = [first, size - first].map(|size| {
                    sizes[dim] = size;
                    let id = self.method.tensor(float(&sizes));
                    self.known.push(Known { id, sizes: sizes.clone() });
                    id
                });
                let (parts, sizes) = (self.method.value(parts), list(&[first, size - first]));
                self.method.call("aten::split_with_sizes_copy.out", &[&x, &sizes, &axis], &[parts]);
            }
            6 => {
                let sizes = vec![sizes[..dim].iter().product(), sizes[dim..].iter().product()];
                if self.random.bool() {
                    self.compute("aten::view_copy.out", &[&x, &list(&sizes)], &sizes);
                } else {
                    let id = self.method.view(x, 0, float(&sizes));
                    self.known.push(Known { id, sizes });
                }
            }
            7 if sizes.len() == 2 => {
                let columns = self.random.i32(1..6);
                let (weight, out) =
                    (self.constant(&[columns, sizes[1]]), float(&[sizes[1], columns]));
                let weight =
                    self.method.compute("aten::permute_copy.out", &[&weight, &[1, 0]], out);
                self.compute("aten::mm.out", &[&x, &weight], &[sizes[0], columns]);
            }
            8 => self.accumulate(x, &sizes),
            9 if self.depth < 2 => self.branch(x, &sizes),
            10 if self.depth < 2 => self.repeat(x, &sizes),
            11 if sizes.len() > 1 => {
                let index = i64::from(self.random.i32(-size..size));
                sizes.remove(dim);
                self.compute("aten::select_copy.int_out", &[&x, &axis, &index], &sizes);
            }
            _ => drop(self.compute("aten::_softmax.out", &[&x, &axis, &false], &sizes)),
        }
    }

    fn elementwise(&mut self) {
        let Known { id: x, sizes } = self.pick();
        let other = self.pick_where(|other| other == sizes).id;
        let broadcast: Vec<i32> =
            sizes.iter().map(|&it| if self.random.bool() { it } else { 1 }).collect();
        let constant = self.constant(&broadcast);
        match self.random.u8(..4) {
            0 => self.compute("aten::tanh.out", &[&x], &sizes),
            1 => self.compute("aten::mul.out", &[&constant, &x], &sizes),
            2 => self.compute("aten::sub.out", &[&other, &x, &2], &sizes),
            _ => self.compute("aten::add.out", &[&x, &other, &1], &sizes),
        };
    }

    fn concatenate(&mut self, x: ValueId, mut sizes: Vec<i32>, dim: usize) {
        let agrees = |other: &[i32]| (0..sizes.len()).all(|at| at == dim || other[at] == sizes[at]);
        let other = self.pick_where(|other| other.len() == sizes.len() && agrees(other));
        sizes[dim] += other.sizes[dim];
        self.compute("aten::cat.out", &[&[other.id, x], &(dim as i64)], &sizes);
    }

    /// Adds `x` to state. Other steps may read the old and the new state before it is stored.
    fn accumulate(&mut self, x: ValueId, sizes: &[i32]) {
        let state = if self.random.bool() { self.constant(sizes) } else { float(sizes) };
        let state = self.method.tensor(state);
        let mut old = self.method.view(state, 0, float(sizes));
        self.known.push(Known { id: old, sizes: sizes.to_vec() });
        if self.random.bool() {
            old = self.compute("aten::clone.out", &[&old, &()], sizes);
        }
        let sum = self.compute("aten::add.out", &[&old, &x, &1], sizes);
        (0..self.random.usize(..3)).for_each(|_| self.step());
        self.method.call_exactly("aten::copy_", &[&state, &sum, &false, &state]);
    }

    /// Runs some steps whose tensors are not known afterwards, and returns one of shape `sizes`.
    fn scope(&mut self, sizes: &[i32]) -> ValueId {
        let known = self.known.len();
        self.depth += 1;
        (0..self.random.usize(1..4)).for_each(|_| self.step());
        self.depth -= 1;
        let result = self.pick_where(|other| other == sizes).id;
        let result = self.compute("aten::tanh.out", &[&result], sizes);
        self.known.truncate(known);
        result
    }

    fn branch(&mut self, x: ValueId, sizes: &[i32]) {
        let first = self.method.view(x, 0, float(&[]));
        let test = self.method.compute(
            "aten::gt.Scalar_out",
            &[&first, &0.05],
            Tensor::new(DType::Bool, &[]),
        );
        let id = self.method.tensor(float(sizes));
        let to_else = self.method.jump_unless(test, 0);
        let result = self.scope(sizes);
        self.method.move_value(result, id);
        let to_end = self.method.jump_unless(false, 0);
        self.method.land(to_else);
        let result = self.scope(sizes);
        self.method.move_value(result, id);
        self.method.land(to_end);
        self.known.push(Known { id, sizes: sizes.to_vec() });
    }

    /// A loop of three rounds that carries a tensor from each to the next.
    fn repeat(&mut self, x: ValueId, sizes: &[i32]) {
        let (round, is_last) = (self.method.value(0), self.method.value(false));
        let carried = self.compute("aten::clone.out", &[&x, &()], sizes);
        let start = self.method.position();
        let result = self.scope(sizes);
        let next = self.method.compute("aten::add.out", &[&result, &carried, &1], float(sizes));
        self.method.call("aten::neg.out", &[&next], &[carried]);
        self.method.call_exactly("executorch_prim::add.Scalar", &[&round, &1, &round]);
        self.method.call_exactly("executorch_prim::eq.Scalar", &[&round, &3, &is_last]);
        self.method.jump_unless(is_last, start);
        self.method.call_exactly("executorch_prim::sub.Scalar", &[&round, &round, &round]);
    }

    fn layer(&mut self) {
        let Known { id: mut x, sizes } = self.pick();
        let &[batch, channels, mut height, mut width] = &sizes[..] else { return self.step() };
        match self.random.u8(..10) {
            0 | 1 => self.elementwise(),
            2 => self.concatenate(x, sizes, 1),
            4 => {
                let mean = self.constant(&[channels]);
                let variance = Tensor::of(&[channels], &vec![2f32; channels as usize]);
                let outs = [&sizes[..], &[0], &[0]].map(|it| self.method.tensor(float(it)));
                let arguments: [&dyn Argument; 7] = [&x, &mean, &(), &mean, &variance, &0.1, &1e-5];
                self.method.call(
                    "aten::_native_batch_norm_legit_no_training.out",
                    &arguments,
                    &outs,
                );
                self.known.push(Known { id: outs[0], sizes });
            }
            5 if height > 2 => {
                let arguments: [&dyn Argument; 7] =
                    [&x, &[3, 1], &[2, 1], &[0, 0], &false, &true, &()];
                self.compute(
                    "aten::avg_pool2d.out",
                    &arguments,
                    &[batch, channels, (height - 1) / 2, width],
                );
            }
            3 if height > 1 && width > 1 => {
                let sizes = vec![batch, channels, height / 2, width / 2];
                let outs =
                    [DType::F32, DType::I64].map(|it| self.method.tensor(Tensor::new(it, &sizes)));
                let arguments: [&dyn Argument; 6] =
                    [&x, &[2, 2], &[2, 2], &[0, 0], &[1, 1], &false];
                self.method.call("aten::max_pool2d_with_indices.out", &arguments, &outs);
                self.known.push(Known { id: outs[0], sizes });
            }
            _ => {
                if self.random.u8(..3) == 0 {
                    let pads = [(); 4].map(|()| self.random.i32(0..2));
                    (width, height) = (width + pads[0] + pads[1], height + pads[2] + pads[3]);
                    let (value, out) =
                        (self.random.i64(0..4) / 3, float(&[batch, channels, height, width]));
                    x = self.method.compute(
                        "aten::constant_pad_nd.out",
                        &[&x, &list(&pads), &value],
                        out,
                    );
                }
                let (reach, stride) = (self.random.i32(0..2), self.random.i32(3..7) / 3);
                let filters = if self.random.bool() { channels } else { self.random.i32(1..9) };
                let weight = self.constant(&[filters, channels, 2 * reach + 1, 2 * reach + 1]);
                let bias = self.constant(&[filters]);
                let sizes = [batch, filters, (height - 1) / stride + 1, (width - 1) / stride + 1];
                let (stride, padding) = (list(&[stride; 2]), list(&[reach; 2]));
                let arguments: [&dyn Argument; 9] =
                    [&x, &weight, &bias, &stride, &padding, &[1, 1], &false, &[0, 0], &1];
                self.compute("aten::convolution.out", &arguments, &sizes);
            }
        }
    }
}
