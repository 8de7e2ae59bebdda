//! Files of other users, which only root can set up.

use crate::support::sandbox::Sandbox;

#[test]
fn a_project_file_or_a_lock_of_another_user_is_not_obeyed() {
    let sandbox = Sandbox::new();
    sandbox.script("shared/py", "touch \"$HOME/ran\"");
    sandbox.write("shared/cudapin.toml", "cuda = '13.0.2'\npython = './py'");
    let as_root = "as_root() { if [ \"$(id -u)\" = 0 ]; then \"$@\"; else sudo \"$@\"; fi; }";
    let shell = |script: &str| sandbox.shell(&format!("{as_root}; cd shared; {script}"));

    // As in /tmp.
    shell("chmod 1777 .; as_root chown 65533 cudapin.toml; $CUDAPIN list")
        .succeeds()
        .says("ignoring")
        .says("cudapin.toml");
    shell("$CUDAPIN lock --cuda 13.0.2 --component cccl; as_root chown 65533 cudapin.lock").succeeds();
    shell("$CUDAPIN resolve --cuda 13.0.2").fails().says("cudapin.lock in this folder belongs to another user");
    // As in a checkout that a container has mounted.
    shell("as_root chown 65533 .; $CUDAPIN list").fails().says("CUDAPIN_TRUSTED_PROJECTS=");
    assert!(!sandbox.path("ran").exists());
    shell("CUDAPIN_TRUSTED_PROJECTS=.. $CUDAPIN list").says("using the project file");
    assert!(sandbox.path("ran").exists());
    shell("as_root chown -R \"$(id -u)\" .").succeeds();
}
