//! What can be checked of real GPUs, and of Metal, without them.

use naga::back::msl;
use naga::valid::{Capabilities, ValidationFlags, Validator};
use rushlight::delegate::Gpu;

/// The shader with its groups, and the lanes in each, numbered from the last to the first.
///
/// A software device runs lanes in rising order from one barrier to the next. That hides a missing
/// barrier wherever a lower lane has to go first. In this order, that lane goes last.
pub fn reverse_threads(source: String) -> String {
    let reversed = [
        (".lane", "(GROUP - 1u - thread.lane)"),
        (".group.", "(thread.groups - 1u - thread.group)."),
    ];
    reversed.into_iter().fold(source, |source, (field, backwards)| {
        let forwards = format!("thread{field}");
        let uses = source.matches(&forwards).count();
        assert!(uses > 0 && uses == source.matches(field).count(), "not all are `{forwards}`");
        source.replace(&forwards, backwards)
    })
}

/// The bindings of every pipeline, in the slots that Metal gives them.
fn resources() -> msl::EntryPointResources {
    let buffer = |binding: u32| {
        let target = msl::BindTarget {
            buffer: Some(binding as _),
            mutable: binding > 4,
            ..Default::default()
        };
        (naga::ResourceBinding { group: 0, binding }, target)
    };
    let resources = (0..9).map(buffer).collect();
    msl::EntryPointResources { resources, sizes_buffer: Some(9), ..Default::default() }
}

#[test]
fn every_variant_translates_to_metal_with_no_optional_capability() {
    for (name, source) in Gpu::shaders() {
        let module = naga::front::wgsl::parse_str(&source)
            .unwrap_or_else(|error| panic!("{name}: {}", error.emit_to_string(&source)));
        let info = Validator::new(ValidationFlags::all(), Capabilities::empty())
            .validate(&module)
            .unwrap_or_else(|error| panic!("{name}: {}", error.emit_to_string(&source)));
        let entry_points =
            module.entry_points.iter().map(|entry| (entry.name.clone(), resources()));
        let options = msl::Options {
            lang_version: (2, 0),
            per_entry_point_map: entry_points.collect(),
            fake_missing_bindings: false,
            ..Default::default()
        };
        let (metal, translated) = msl::write_string(&module, &info, &options, &Default::default())
            .unwrap_or_else(|error| panic!("{name}: {error}"));
        for entry_point in translated.entry_point_names {
            let entry_point = entry_point.unwrap_or_else(|error| panic!("{name}: {error}"));
            assert!(metal.contains(&format!("kernel void {entry_point}(")), "{name}");
        }
    }
}
