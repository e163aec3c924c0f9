// The folds of `reduce.wgsl` that keep one number: sums, products and extremes. The variant gives
// `NEUTRAL`, `combine` and `finish`.

struct Partial {
    value: Number,
    // Where in its row a selected value was found. It is the only companion.
    position: u32,
}

// `b` if it is the better, where NaN is best and the earlier of two equals wins.
fn choose(a: Partial, b: Partial, is_better: bool) -> Partial {
    let tied = equal(a.value, b.value) || (is_nan(a.value) && is_nan(b.value));
    let takes_b = select(is_better || is_nan(b.value), b.position < a.position, tied);
    return Partial(select(a.value, b.value, takes_b), select(a.position, b.position, takes_b));
}

fn of_element(turns: Turns, i: u32) -> Partial {
    return Partial(select(NEUTRAL.value, turns.elements[i], SELECTS || turns.inside[i]), turns.positions[i]);
}

fn of_elements(turns: Turns, origin: Number) -> Partial {
    return combine(
        combine(of_element(turns, 0u), of_element(turns, 1u)),
        combine(of_element(turns, 2u), of_element(turns, 3u)),
    );
}

fn partial_at(offset: u32) -> Partial {
    return Partial(element_at(offset), companions[offset]);
}

fn put_partial(index: u32, partial: Partial) {
    put_result(index, partial.value);
    if SELECTS {
        result_companions[index] = partial.position;
    }
}
