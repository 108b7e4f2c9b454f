use std::net::TcpStream;
use std::path::Path;

use safeops_lab::{Binaries, Cmd, Lab, Options, Signal, json, wait_until};

#[test]
fn the_kubelet_and_recorders_outlive_a_restart_of_the_api_server() {
    let lab = Lab::start(Options::api_server_only());
    let scope = lab.scope("restart");
    let [node] = scope.nodes(["a"]);
    let pods = scope.record("Pod");

    lab.restart_api_server();
    scope.run(scope.pod("late", &node));
    assert_eq!(pods.events().last().unwrap().object["status"]["phase"], "Running");

    let folder = lab.kubeconfig().parent().unwrap().to_owned();
    drop(scope);
    drop(lab);
    assert!(!folder.exists());
}

#[test]
#[ignore = "the process that `nothing_is_left_after_sigkill` kills"]
fn victim() {
    if std::env::var_os("VICTIM").is_some() {
        let lab = Lab::start(Options::api_server_only());
        println!("\n{}\nstarted", json!([lab.url(), lab.kubeconfig().parent()]));
        std::thread::sleep(safeops_lab::TIMEOUT);
    }
}

#[test]
fn nothing_is_left_after_sigkill() {
    let mut victim = Cmd::new(std::env::current_exe().unwrap())
        .args(["--ignored", "--nocapture", "--exact", "lifetime::victim"])
        .env("VICTIM", "1")
        .env("SAFEOPS_LAB_BIN", Binaries::get().folder())
        .spawn();
    victim.wait_for_output("started");
    let stdout = victim.stdout();
    let [url, folder]: [String; 2] =
        stdout.lines().find_map(|l| serde_json::from_str(l).ok()).unwrap();
    let address = url.trim_start_matches("https://");
    assert!(TcpStream::connect(address).is_ok() && Path::new(&folder).exists());

    victim.signal(Signal::SIGKILL);
    wait_until("the folder is gone", || !Path::new(&folder).exists());
    wait_until("the API server is gone", || TcpStream::connect(address).is_err());
}
