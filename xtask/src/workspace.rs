//! The checkout that the tasks work on.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::Deserialize;
use xshell::{Shell, cmd};

/// A member of the workspace, as `cargo metadata` describes it.
#[derive(Deserialize)]
pub struct Package {
    /// Its name.
    pub name: String,
    /// Its version.
    pub version: String,
    /// Its features, and what each one enables.
    pub features: BTreeMap<String, Vec<String>>,
    /// The registries that it may go to: `None` for any, and empty for `publish = false`.
    publish: Option<Vec<String>>,
}

impl Package {
    fn is_published(&self) -> bool {
        self.publish.as_ref().is_none_or(|registries| !registries.is_empty())
    }
}

/// The workspace, as `cargo metadata` describes it.
#[derive(Deserialize)]
pub struct Workspace {
    /// The top of the checkout.
    #[serde(rename = "workspace_root")]
    pub root: PathBuf,
    /// Where cargo builds.
    #[serde(rename = "target_directory")]
    pub target: PathBuf,
    packages: Vec<Package>,
}

impl Workspace {
    /// Describes the workspace that this program was built in.
    pub fn load() -> Result<Self> {
        let sh = Shell::new()?;
        let manifest = Path::new(env!("CARGO_MANIFEST_DIR")).join("Cargo.toml");
        let json = cmd!(sh, "cargo metadata --format-version 1 --no-deps --manifest-path {manifest}");
        Ok(serde_json::from_str(&json.read()?)?)
    }

    /// A shell at the top of the checkout.
    pub fn shell(&self) -> Result<Shell> {
        let sh = Shell::new()?;
        sh.change_dir(&self.root);
        Ok(sh)
    }

    /// The crates that make up the library, as opposed to its tools.
    pub fn published(&self) -> impl Iterator<Item = &Package> {
        self.packages.iter().filter(|package| package.is_published())
    }

    /// The arguments that point a cargo command at the [published](Self::published) crates.
    pub fn select_published(&self) -> Vec<String> {
        let tools = self.packages.iter().filter(|package| !package.is_published());
        let excluded = tools.map(|package| format!("--exclude={}", package.name));
        ["--workspace".into()].into_iter().chain(excluded).collect()
    }
}
