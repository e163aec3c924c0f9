// `apply` on up to three broadcast operands, with a thread for each element of the result.

struct Operand {
    // The value of an operand that is not a tensor.
    scalar: Stored,
    is_scalar: u32,
    dtype: u32,
    // The dtype that it is rounded to before use.
    meets_in: u32,
    @size(12) offset: u32,
}

struct Parameters {
    // Strides of the three operands, then of the result.
    axes: Axes,
    operands: array<Operand, 3>,
    rank: u32,
    count: u32,
    dtype: u32,
    offset: u32,
}

@group(0) @binding(1) var<storage> first: array<u32>;
@group(0) @binding(2) var<storage> second: array<u32>;
@group(0) @binding(3) var<storage> third: array<u32>;
@group(0) @binding(5) var<storage, read_write> result: array<u32>;

fn place(operand: Operand, offset: u32) -> vec2<u32> {
    return words(operand.offset + offset, operand.dtype);
}

fn value(operand: Operand, element: Stored) -> Number {
    let own = decode(select(element, operand.scalar, operand.is_scalar != 0u), operand.dtype);
    if known(operand.dtype) == known(operand.meets_in) {
        return own;
    }
    return decode(encode(own, operand.meets_in), operand.meets_in);
}

@compute @workgroup_size(GROUP)
fn map(thread: Thread) {
    let index = thread_index(thread);
    if index >= p.count {
        return;
    }
    let offsets = locate(index, 0u, p.rank);
    let i = place(p.operands[0], offsets.x);
    let j = place(p.operands[1], offsets.y);
    let k = place(p.operands[2], offsets.z);
    let a = value(p.operands[0], Stored(first[i.x], first[i.y]));
    let b = value(p.operands[1], Stored(second[j.x], second[j.y]));
    let c = value(p.operands[2], Stored(third[k.x], third[k.y]));
    let stored = encode(apply(a, b, c), p.dtype);
    let at = words(p.offset + offsets.w, p.dtype);
    result[at.x] = stored.x;
    result[at.y] = stored.y;
}
