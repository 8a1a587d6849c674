//! The interpreters to test: `python3`, and those in `TEST_PYTHONS`, separated by colons.

use std::process::Command;

#[derive(Debug)]
pub struct Python(pub String);

pub fn pythons() -> Vec<Python> {
    let more = std::env::var("TEST_PYTHONS").unwrap_or_default();
    let names = ["python3"].into_iter().chain(more.split(':').filter(|name| !name.is_empty()));
    names.map(|name| Python(name.into())).collect()
}

pub fn output(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim().into()
}

impl Python {
    pub fn config(&self, name: &str) -> String {
        let program = format!("import sysconfig; print(sysconfig.get_config_var('{name}'))");
        output(Command::new(&self.0).args(["-Sc", &program]))
    }

    pub fn minor(&self) -> u8 {
        self.config("VERSION")["3.".len()..].parse().unwrap()
    }

    pub fn is_free_threaded(&self) -> bool {
        self.config("Py_GIL_DISABLED") == "1"
    }
}
