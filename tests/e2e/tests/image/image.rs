//! Building an image, and running it without a container engine.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use lagtap_e2e::scratch_dir;
use lagtap_e2e::tools::run;
use serde_json::Value;

/// Makes `$0` the read-only root, with the /proc and /dev/null that a runtime provides.
const ENTER: &str = r#"mount --bind "$0" "$0" && mount -o remount,bind,ro "$0" &&
    mount --rbind /proc "$0/proc" && mount --bind /dev/null "$0/dev/null" && exec "$@""#;

pub struct Image {
    pub root: PathBuf,
    /// Its files, uncompressed.
    pub bytes: u64,
    pub user: String,
    config: Value,
}

impl Image {
    pub fn build(options: &[&str]) -> Self {
        let store = scratch_dir();
        let buildah = || {
            let mut command = Command::new("buildah");
            command.args(["--storage-driver=vfs", "--root"]).arg(store.join("root"));
            command.arg("--runroot").arg(store.join("run"));
            command
        };
        let build = ["build", "--isolation=chroot", "--pull-never", "--tag=lagtap"];
        run(buildah()
            .args(build)
            .args(options)
            .args(["--build-context=build=target/deploy/image", "."]));
        let mut about: Value =
            serde_json::from_str(&run(buildah().args(["inspect", "lagtap"]))).unwrap();
        let config = about["OCIv1"]["config"].take();
        let container = run(buildah().args(["from", "--pull-never", "lagtap"]));
        let root = PathBuf::from(run(buildah().args(["mount", container.trim()])).trim());
        let size = run(Command::new("du").args(["--summarize", "--bytes"]).arg(&root));
        for dir in ["proc", "dev"] {
            fs::create_dir(root.join(dir)).unwrap();
        }
        fs::write(root.join("dev/null"), "").unwrap();
        Self {
            root,
            bytes: size.split('\t').next().unwrap().parse().unwrap(),
            user: config["User"].as_str().unwrap_or("0:0").into(),
            config,
        }
    }

    /// Its entry point, with its user and environment.
    pub fn command(&self) -> Command {
        self.command_with("")
    }

    /// `capabilities` are added as setpriv writes them, to the three that entering the image takes.
    pub fn command_with(&self, capabilities: &str) -> Command {
        let strings =
            |key| self.config[key].as_array().unwrap().iter().map(|s| s.as_str().unwrap());
        let mut command = Command::new("unshare");
        command.args(["--mount", "sh", "-c", ENTER]).arg(&self.root);
        command
            .arg("setpriv")
            .arg(format!("--bounding-set=-all,+sys_chroot,+setuid,+setgid{capabilities}"));
        command.args(["env", "--ignore-environment"]).args(strings("Env"));
        command.args(["/usr/sbin/chroot", "--userspec", &self.user]).arg(&self.root);
        command.args(strings("Entrypoint"));
        command
    }
}
