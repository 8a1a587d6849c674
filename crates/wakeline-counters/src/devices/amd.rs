//! AMD's GPUs, from the topology that their driver publishes.

use super::{Device, field, numbered, read};
use std::fs::File;
use std::path::Path;

pub fn gpus(root: &Path) -> Vec<Device> {
    let nodes = root.join("sys/class/kfd/kfd/topology/nodes");
    let number = |text: &str, key| field(text, key)?.parse::<u64>().ok();
    let gpus = numbered(&nodes, "").into_iter().filter_map(|node| {
        let about = read(nodes.join(format!("{node}/properties")))?;
        number(&about, "simd_count").filter(|count| *count > 0).map(|_| (node, about))
    });
    let gpu = |(index, (node, about)): (u32, (u32, String))| {
        let architecture =
            |version| format!("gfx{}{:x}{:x}", version / 10_000, version / 100 % 100, version % 100);
        let memory = read(nodes.join(format!("{node}/mem_banks/0/properties"))).unwrap_or_default();
        let render = format!("dev/dri/renderD{}", number(&about, "drm_render_minor").unwrap_or(0));
        let refusal = ["dev/kfd", &render].into_iter().find_map(|file| {
            let error = File::options().read(true).write(true).open(root.join(file)).err()?;
            Some(format!("cannot open /{file}: {error}; join its group, or pass it into the container"))
        });
        Device {
            kind: "gpu",
            index,
            vendor: Some("AMD".into()),
            name: number(&about, "gfx_target_version").map(architecture),
            cpus: None,
            memory_bytes: number(&memory, "size_in_bytes"),
            problem: refusal,
        }
    };
    (0..).zip(gpus).map(gpu).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gpu_is_told_from_a_cpu_and_is_tried() {
        let root = tempfile::tempdir().unwrap();
        let write = |path: &str, text: &str| {
            let path = root.path().join(path);
            std::fs::create_dir_all(path.parent().unwrap())
                .and_then(|()| std::fs::write(path, text))
                .unwrap();
        };
        let nodes = "sys/class/kfd/kfd/topology/nodes";
        write(&format!("{nodes}/0/properties"), "cpu_cores_count 8\nsimd_count 0\n");
        write(
            &format!("{nodes}/1/properties"),
            "simd_count 416\ngfx_target_version 90010\ndrm_render_minor 128\n",
        );
        write(&format!("{nodes}/1/mem_banks/0/properties"), "heap_type 1\nsize_in_bytes 4096\n");
        write("dev/kfd", "");
        let [gpu] = &gpus(root.path())[..] else { panic!("there is one GPU") };
        assert_eq!((gpu.index, gpu.name.as_deref(), gpu.memory_bytes), (0, Some("gfx90a"), Some(4096)));
        assert!(gpu.problem.as_ref().is_some_and(|problem| problem.contains("/dev/dri/renderD128")));
        write("dev/dri/renderD128", "");
        assert_eq!(gpus(root.path())[0].problem, None);
    }
}
