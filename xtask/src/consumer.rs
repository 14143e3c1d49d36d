//! A program that depends on axten as a user's does, from a directory outside the checkout.
//!
//! Its source is in `xtask/consumer`.

use anyhow::{Context, Result};
use xshell::{Shell, TempDir, cmd};

use crate::workspace::{Package, Workspace};

const MANIFEST: &str = r#"
[package]
name = "consumer"
edition = "2024"

[workspace]

[profile.dev]
debug = false

[profile.fat-lto]
inherits = "release"
lto = "fat"
panic = "abort"
"#;

/// Where the program gets axten from. Both hold the working tree, committed or not.
#[derive(Clone, Copy)]
pub enum Source {
    /// A local git repository.
    Git,
    /// The archives that `cargo package` makes.
    Packages,
}

/// Which of axten's crates the program names.
#[derive(Clone, Copy)]
pub enum Crates {
    /// `axten`, with its default features.
    Facade,
    /// Those that tile and an op of the program's own need.
    Single,
}

impl Crates {
    fn names(self) -> &'static [&'static str] {
        match self {
            Self::Facade => &["axten"],
            Self::Single => &["axten-backend-cpu", "axten-infershape-macros", "axten-ops-tile", "axten-tensor-core"],
        }
    }

    /// The crate root that imports from these crates.
    fn root(self) -> &'static str {
        match self {
            Self::Facade => "xtask/consumer/facade.rs",
            Self::Single => "xtask/consumer/single.rs",
        }
    }
}

/// The program's cargo project, which is deleted on drop.
pub struct Consumer {
    sh: Shell,
    _directory: TempDir,
}

impl Consumer {
    /// Writes the project into a temporary directory.
    pub fn create(workspace: &Workspace, source: Source, crates: Crates) -> Result<Self> {
        let dependencies = match source {
            Source::Git => git_dependencies(workspace, crates)?,
            Source::Packages => packaged_dependencies(workspace, crates)?,
        };
        let sh = Shell::new()?;
        let directory = sh.create_temp_dir()?;
        sh.change_dir(directory.path());
        sh.write_file("Cargo.toml", format!("{MANIFEST}\n[dependencies]\n{dependencies}"))?;
        for (from, to) in [
            ("xtask/consumer/program.rs", "src/program.rs"),
            (crates.root(), "src/main.rs"),
            // With the workspace's lock, a new release of a dependency cannot change the outcome.
            ("Cargo.lock", "Cargo.lock"),
        ] {
            sh.write_file(to, sh.read_file(workspace.root.join(from))?)?;
        }
        Ok(Self { sh, _directory: directory })
    }

    /// A shell in the project's directory.
    pub fn shell(&self) -> &Shell {
        &self.sh
    }
}

/// Commits the working tree to a scratch repository, and depends on that.
fn git_dependencies(workspace: &Workspace, crates: Crates) -> Result<String> {
    let sh = workspace.shell()?;
    let repository = workspace.target.join("consumer/axten.git");
    sh.remove_path(&repository)?;
    sh.create_dir(&repository)?;
    sh.set_var("GIT_DIR", &repository);
    sh.set_var("GIT_WORK_TREE", &workspace.root);
    // Git sets this for its hooks, where it would lead `git add` to the checkout's own index.
    sh.set_var("GIT_INDEX_FILE", repository.join("index"));
    // With a fixed date the same tree is the same commit, which cargo need not build again.
    for role in ["AUTHOR", "COMMITTER"] {
        sh.set_var(format!("GIT_{role}_NAME"), "xtask");
        sh.set_var(format!("GIT_{role}_EMAIL"), "xtask@example.com");
        sh.set_var(format!("GIT_{role}_DATE"), "2000-01-01T00:00:00Z");
    }
    cmd!(sh, "git init --quiet").run()?;
    cmd!(sh, "git add --all").run()?;
    cmd!(sh, "git commit --quiet --no-gpg-sign --no-verify --message Snapshot").run()?;

    let url = format!("file://{}", repository.display());
    Ok(crates.names().iter().map(|name| format!("{name} = {{ git = {url:?} }}\n")).collect())
}

/// Packages the library, and depends on it by version with the archives in place of the registry.
fn packaged_dependencies(workspace: &Workspace, crates: Crates) -> Result<String> {
    let sh = workspace.shell()?;
    let published = workspace.select_published();
    cmd!(sh, "cargo package --quiet {published...} --allow-dirty --no-verify").run()?;

    let mut lines = String::new();
    for name in crates.names() {
        let package = workspace.published().find(|package| package.name == *name);
        let version = &package.with_context(|| format!("no published crate is named {name}"))?.version;
        lines += &format!("{name} = \"{version}\"\n");
    }

    lines += "\n[patch.crates-io]\n";
    let unpacked = workspace.target.join("consumer/packages");
    sh.remove_path(&unpacked)?;
    sh.create_dir(&unpacked)?;
    for Package { name, version, .. } in workspace.published() {
        let archive = workspace.target.join(format!("package/{name}-{version}.crate"));
        // The archives have a fixed date. Without `-m`, cargo would take new code for built.
        cmd!(sh, "tar -xzmf {archive} -C {unpacked}").quiet().run()?;
        let path = unpacked.join(format!("{name}-{version}"));
        lines += &format!("{name} = {{ path = {path:?} }}\n");
    }
    Ok(lines)
}
