// The folds of `reduce.wgsl` that keep only a number: sums and products. The variant gives `NEUTRAL`,
// `combine` and `finish`.

alias Partial = Number;

fn term(turns: Turns, i: u32) -> Partial {
    return select(NEUTRAL, turns.elements[i], turns.inside[i]);
}

fn of_elements(turns: Turns, origin: Number) -> Partial {
    return combine(combine(term(turns, 0u), term(turns, 1u)), combine(term(turns, 2u), term(turns, 3u)));
}

fn partial_at(offset: u32) -> Partial {
    return element_at(offset);
}

fn put_partial(index: u32, partial: Partial) {
    put_result(index, partial);
}
