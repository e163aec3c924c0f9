// The fold of `reduce.wgsl` that softmax needs, in one reading: a row's greatest element, and the sum of
// `exp(element - greatest)`. A sum is scaled down whenever a greater element turns up.

struct Partial {
    greatest: Number,
    // The only companion.
    sum: Number,
}

const NEUTRAL = Partial(SIGN | INFINITE, 0u);

// `exp(a - greatest)`. Where that distance is infinite or NaN, it is as good as zero.
fn weight(a: Number, greatest: Number) -> f32 {
    return exp(-real(min(magnitude(subtract(a, greatest)), number(104.0))));
}

// The inverse of `key_of`.
fn number_of(key: Key) -> Number {
    return select((SIGN - key) | SIGN, key ^ SIGN, key >= SIGN);
}

fn greater_key(a: Number, b: Number) -> Key {
    return max(key_of(a, false), key_of(b, false));
}

fn of_elements(turns: Turns, origin: Number) -> Partial {
    let read = vec4(turns.elements[0], turns.elements[1], turns.elements[2], turns.elements[3]);
    let four = select(vec4(NEUTRAL.greatest), read, turns.inside);
    let most = number_of(max(greater_key(four.x, four.y), greater_key(four.z, four.w)));
    let sum = (weight(four.x, most) + weight(four.y, most)) + (weight(four.z, most) + weight(four.w, most));
    return Partial(most, number(sum));
}

fn combine(a: Partial, b: Partial) -> Partial {
    let most = number_of(greater_key(a.greatest, b.greatest));
    let sum = real(a.sum) * weight(a.greatest, most) + real(b.sum) * weight(b.greatest, most);
    return Partial(most, number(sum));
}

// As in PyTorch, a row is NaN throughout unless its greatest element is finite.
fn finish(a: Partial) -> Partial {
    return Partial(select(a.greatest, NOT_A_NUMBER, is_infinite(a.greatest)), a.sum);
}

fn partial_at(offset: u32) -> Partial {
    return Partial(element_at(offset), companions[offset]);
}

fn put_partial(index: u32, partial: Partial) {
    put_result(index, partial.greatest);
    result_companions[index] = partial.sum;
}
