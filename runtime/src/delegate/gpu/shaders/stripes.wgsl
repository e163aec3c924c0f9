// Cuts the outermost axis of a result into stripes, and gives a thread one element of each. So it divides
// to find only the first, and its loads overlap. `p.axes` has the strides of three operands, then those
// of the result. The variant gives `AT_ONCE`: the elements that a thread loads before it stores any.

struct Stripes {
    rank: u32,
    count: u32,
    // The size of a stripe along the outermost axis, and its elements. The last stripes may be short or empty.
    width: u32,
    threads: u32,
}

struct Places {
    index: u32,
    // The offsets of the thread's first element, in each of the four layouts.
    first: vec4<u32>,
}

fn places_of(thread: Thread) -> Places {
    return Places(thread_index(thread), locate(thread_index(thread), 0u, p.stripes.rank));
}

fn reaches(places: Places, stripe: u32) -> bool {
    return places.index < p.stripes.threads && places.index + stripe * p.stripes.threads < p.stripes.count;
}

// The first element stands in for one that is past the end, so that no load needs a branch.
fn offsets_in(places: Places, stripe: u32) -> vec4<u32> {
    return places.first + select(0u, stripe * p.stripes.width, reaches(places, stripe)) * p.axes[0].strides;
}
