use anyhow::{Result, anyhow};
use std::fs;
use std::path::PathBuf;

macro_rules! included {
    ($name:literal) => {
        (concat!("include/", $name), include_str!(concat!("../../../../include/", $name)))
    };
}

/// None of them holds the prefix, so the tree can be moved.
const FILES: &[(&str, &str)] = &[
    included!("wakeline.h"),
    included!("wakeline.f90"),
    included!("wakeline/tool.h"),
    ("lib/cmake/wakeline/wakeline-config.cmake", include_str!("sdk/wakeline-config.cmake")),
    ("lib/cmake/wakeline/wakeline-config-version.cmake", include_str!("sdk/wakeline-config-version.cmake")),
    ("lib/pkgconfig/wakeline.pc", include_str!("sdk/wakeline.pc")),
];

/// Writes out the headers and the Fortran module, with files for CMake and pkg-config
#[derive(clap::Args)]
pub struct Sdk {
    /// The folder to put include/ and lib/ in. Other files there are left alone
    #[arg(long, value_name = "DIR")]
    prefix: PathBuf,
}

impl Sdk {
    pub fn execute(self) -> Result<()> {
        for (name, text) in FILES {
            let path = self.prefix.join(name);
            fs::create_dir_all(path.parent().unwrap_or(&self.prefix))
                .and_then(|()| fs::write(&path, text.replace("@VERSION@", env!("CARGO_PKG_VERSION"))))
                .map_err(|error| {
                    anyhow!(
                        "cannot write {}: {error}\nhint: give --prefix a folder that you may write to, such as ~/.local",
                        path.display()
                    )
                })?;
        }
        Ok(())
    }
}
