// Gives a thread up to four elements of a result, which lie `share` apart along the outermost axis. So
// it divides to find only the first, and its loads overlap. `p.axes` has the strides of three operands,
// then those of the result.

struct Quarters {
    rank: u32,
    count: u32,
    // A quarter of the outermost axis, rounded up; and the elements of so much.
    share: u32,
    threads: u32,
}

// A thread's elements. The first stands in for any that is past the end.
struct Places {
    exist: vec4<bool>,
    // In each of the four layouts.
    offsets: array<vec4<u32>, 4>,
}

fn places_of(index: u32) -> Places {
    let turns = vec4(0u, 1u, 2u, 3u);
    let exist = index + turns * p.quarters.threads < vec4(p.quarters.count);
    let steps = select(vec4(0u), turns * p.quarters.share, exist);
    let at = locate(index, 0u, p.quarters.rank);
    let by = p.axes[0].strides;
    return Places(exist, array(at.x + steps * by.x, at.y + steps * by.y, at.z + steps * by.z, at.w + steps * by.w));
}
