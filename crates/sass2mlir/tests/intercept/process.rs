//! Threads, forks, streams, signals, and the end of the command.

use std::{
    collections::HashSet,
    io::{BufRead, BufReader, Read, Write},
    os::unix::process::ExitStatusExt,
    process::{Child, Command, Stdio},
};

use crate::rig::{EXECUTABLE, Rig, is_neutralized};

fn piped(command: &mut Command) -> Child {
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

#[test]
fn threads_forks_and_children_are_all_watched() {
    let rig = Rig::new();
    let client = "./linked cuModuleLoad infer.cubin function infer_kernel fork close-files launch \
        threads wrapped infer.fatbin kernel infer_kernel launch";
    let script = format!("{client} & {client}; wait");
    let run = rig
        .finish(rig.intercept("--policy neutralize").args(["sh", "-c", &script]).output().unwrap());
    assert_eq!(run.images("load").iter().filter(|it| is_neutralized(it)).count(), 2 * (1 + 2 * 8));
    assert_eq!(run.events("launch").len(), 2 * 2 * (1 + 8));
    assert_eq!(run.logged("launch", "pid").iter().collect::<HashSet<_>>().len(), 4);
}

#[test]
fn streams_and_exit_status_pass_through() {
    let rig = Rig::new();
    let mut child = piped(rig.intercept("-q").args(["sh", "-c", "cat; echo oops >&2; exit 42"]));
    child.stdin.take().unwrap().write_all(b"\xff\0in").unwrap();
    let output = child.wait_with_output().unwrap();
    assert_eq!((&output.stdout[..], &output.stderr[..]), (&b"\xff\0in"[..], &b"oops\n"[..]));
    assert_eq!(output.status.code(), Some(42));
}

#[test]
fn a_signal_that_ends_the_program_ends_the_command() {
    for (name, number) in [("TERM", 15), ("SEGV", 11), ("PIPE", 13), ("KILL", 9)] {
        let script = format!("ulimit -c 0; kill -{name} $$");
        let output = Rig::new().intercept("").args(["sh", "-c", &script]).output().unwrap();
        assert_eq!(output.status.signal(), Some(number));
    }
}

#[test]
fn a_signal_to_the_command_reaches_the_program() {
    for signal in [libc::SIGTERM, libc::SIGINT, libc::SIGUSR1] {
        let rig = Rig::new();
        let script = format!(
            "trap 'exit 7' {signal}; echo ready; for i in $(seq 2000); do sleep 0.01; done"
        );
        let mut command = rig.intercept("");
        // A background job inherits an ignored SIGINT, which a shell then cannot trap.
        let heed = move || {
            // SAFETY: the default action needs no handler.
            unsafe { libc::signal(signal, libc::SIG_DFL) };
            Ok(())
        };
        // SAFETY: `signal` is async-signal-safe, and `heed` does nothing else.
        unsafe { std::os::unix::process::CommandExt::pre_exec(&mut command, heed) };
        let mut child = piped(command.args(["sh", "-c", &script]));
        BufReader::new(child.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();
        // SAFETY: this only sends a signal, to our own child.
        unsafe { libc::kill(child.id() as i32, signal) };
        assert_eq!(child.wait().unwrap().code(), Some(7));
    }
}

/// What `script` prints if it goes on only once the command has been killed.
fn after_the_command(policy: &str, script: &str) -> String {
    let rig = Rig::new();
    let mut child = piped(rig.intercept(policy).args(["sh", "-c", script]));
    let (input, mut output) = (child.stdin.take(), child.stdout.take().unwrap());
    output.read_exact(&mut [0; 2]).unwrap();
    child.kill().unwrap();
    child.wait().unwrap();
    drop(input);
    std::io::read_to_string(output).unwrap()
}

#[test]
fn enforcement_outlives_the_command() {
    let script = "./linked cuModuleLoad infer.cubin function infer_kernel read-input \
        launch function scramble launch cuModuleLoad clean.cubin; ./linked cuModuleLoad clean.cubin";
    assert_eq!(after_the_command("--policy block", script), "800 0 800 800 ");
    assert_eq!(after_the_command("--policy block --on-incomplete allow", script), "800 0 800 800 ");
    assert_eq!(after_the_command("--policy audit", script), "0 0 0 0 ");
}

#[test]
fn a_process_that_starts_after_the_command_has_ended_loads_nothing() {
    let rig = Rig::new();
    let script = "exec 3<&0; { cat <&3; ./linked cuModuleLoad clean.cubin; } &";
    let mut child = piped(rig.intercept("--policy refuse").args(["sh", "-c", script]));
    let input = child.stdin.take();
    assert!(child.wait().unwrap().success());
    drop(input);
    assert_eq!(std::io::read_to_string(child.stdout.take().unwrap()).unwrap(), "800 ");
}

#[test]
fn a_mistake_is_told_before_the_program_starts() {
    let rig = Rig::new();
    let config = format!("--config {}", rig.file("bad.toml", "[[pass]]\nname = 'blaklist'\n"));
    for (options, line, cause) in [
        ("", "./missing", "./missing: No such file"),
        ("--out /dev/null/captures", "echo ran", "/dev/null/captures: Not a directory"),
        (&config, "echo ran", "bad.toml:2"),
        ("-q", &format!("{EXECUTABLE} intercept -- echo ran"), "already being watched"),
    ] {
        let run = rig.run_line(options, line);
        assert_eq!((run.output.status.code(), run.statuses.as_str()), (Some(2), ""), "{cause}");
        assert!(run.stderr.contains(cause), "{}", run.stderr);
    }
}
