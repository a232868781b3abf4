//! A stand-in for Nomad's HTTP API on loopback: one server, one client, one job.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};
use std::thread;

use base64::prelude::{BASE64_STANDARD, Engine};
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use serde_json::{Value, json};

pub const TOKEN: &str = "5f0c2a7e-mock-token-9d41b6c3e8a2";
pub const SECRET: &str = "hunter2-planted";
pub const ALLOCATION: &str = "9012b467-52d4-0b6f-e813-a94f20c6d7b1";
pub const NODE: &str = "5d80d415-52d4-0b6f-e813-a94f20c6d7b1";

#[derive(Clone, Debug)]
pub struct Request {
    /// After `/v1/`, without the query.
    pub path: String,
    pub query: Vec<String>,
    /// The request line and the headers.
    pub head: String,
    /// How many requests for this path came before.
    pub earlier: usize,
}

impl Request {
    pub fn has(&self, pair: &str) -> bool {
        self.query.iter().any(|known| known == pair)
    }
}

pub struct Reply {
    status: u16,
    headers: String,
    body: Vec<u8>,
    stays_open: bool,
}

impl Reply {
    pub fn status(status: u16, body: &str) -> Self {
        Self { status, headers: String::new(), body: body.into(), stays_open: false }
    }

    pub fn bytes(body: &[u8]) -> Self {
        Self { body: body.into(), ..Self::status(200, "") }
    }

    pub fn json(value: Value) -> Self {
        Self::status(200, &value.to_string())
    }

    /// An event stream of these frames that then hangs up.
    pub fn frames(frames: &[Value]) -> Self {
        Self::status(200, &frames.iter().fold("{}\n".to_owned(), |body, frame| format!("{body}{frame}\n")))
    }

    /// A monitor that sends `log` in two frames, cut in the middle of a line, and then hangs up.
    pub fn monitor(log: &str) -> Self {
        let pieces = <[&str; 2]>::from(log.split_at(log.len() / 2));
        Self::status(200, &pieces.map(|piece| json!({"Data": BASE64_STANDARD.encode(piece)}).to_string()).concat())
    }

    pub fn kept_open(self) -> Self {
        Self { stays_open: true, ..self }
    }

    pub fn header(self, name: &str, value: &str) -> Self {
        Self { headers: format!("{}{name}: {value}\r\n", self.headers), ..self }
    }
}

pub fn allocation(events: Value) -> Value {
    json!({
        "ID": ALLOCATION, "Namespace": "default", "JobID": "edge", "TaskGroup": "lb", "NodeID": NODE,
        "ClientStatus": "running", "DesiredStatus": "run", "CreateIndex": 5, "ModifyIndex": 10,
        "TaskStates": {"router": {"State": "running", "Events": events}},
    })
}

pub fn started() -> Value {
    allocation(json!([
        {"Type": "Received", "Time": 1_700_000_000_000_000_001_i64},
        {"Type": "Started", "Time": 1_700_000_000_402_872_181_i64},
    ]))
}

pub fn frame(index: u64, mut allocation: Value) -> Value {
    allocation["ModifyIndex"] = index.into();
    let payload = json!({"Allocation": allocation});
    let event = json!({"Topic": "Allocation", "Type": "AllocationUpdated", "Key": ALLOCATION, "Index": index, "Payload": payload});
    json!({"Index": index, "Events": [event]})
}

fn job() -> Value {
    let task = json!({
        "Name": "router", "Driver": "exec", "Env": {"PASSWORD": SECRET}, "ShutdownDelay": 6_000_000_000_i64,
        "KillTimeout": 5_000_000_000_i64, "Services": [{"Name": "router"}],
    });
    json!({
        "ID": "edge", "Namespace": "default", "Type": "service", "Version": 0, "CreateIndex": 3, "JobModifyIndex": 3,
        "ModifyIndex": 3, "Status": "running", "TaskGroups": [{"Name": "lb", "Count": 1, "Tasks": [task]}],
    })
}

fn sound_cluster(request: &Request) -> Reply {
    let node = json!({"ID": NODE, "Name": "client-1", "Status": "ready", "Version": "1.11.3", "SchedulingEligibility": "eligible"});
    let member = json!({"Name": "server.global", "Status": "alive", "Tags": {"region": "global", "build": "1.11.3"}});
    match request.path.as_str() {
        "status/leader" => Reply::json(json!("127.0.0.1:4647")),
        "namespaces" => Reply::json(json!([{"Name": "default", "CreateIndex": 1}])),
        "agent/self" => Reply::json(json!({"member": member})),
        "agent/members" => Reply::json(json!({"ServerRegion": "global", "Members": [member]})),
        "agent/monitor" => Reply::monitor(&format!(
            "2023-11-14T22:13:20.000Z [INFO]  client.driver_mgr.exec: starting task: driver_cfg=\"{{Args:[{SECRET}]}}\"\n\
             2023-11-14T22:13:21.000Z [INFO]  client: echoed {TOKEN}\n"
        ))
        .kept_open(),
        "event/stream" => Reply::frames(&[frame(10, started())]).kept_open(),
        "nodes" => Reply::json(json!([node])),
        "allocations" => Reply::json(json!([started()])),
        "jobs" => Reply::json(json!([{"ID": "edge", "Namespace": "default"}])),
        "deployments" | "evaluations" => Reply::json(json!([])),
        "job/edge/versions" => Reply::json(json!({"Versions": [job()], "Diffs": null})),
        path if path.starts_with("allocation/") => Reply::json(started()),
        path if path.starts_with("node/") => Reply::json(node),
        _ => Reply::status(404, "not found"),
    }
}

pub struct Mock {
    pub address: String,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl Mock {
    /// Answers as a sound cluster wherever `differences` gives `None`.
    pub fn start(differences: impl Fn(&Request) -> Option<Reply> + Send + Sync + 'static) -> Self {
        Self::listen(None, differences)
    }

    /// A sound cluster behind TLS.
    pub fn with_tls(config: ServerConfig) -> Self {
        Self::listen(Some(Arc::new(config)), |_| None)
    }

    fn listen(
        tls: Option<Arc<ServerConfig>>,
        differences: impl Fn(&Request) -> Option<Reply> + Send + Sync + 'static,
    ) -> Self {
        let scheme = if tls.is_some() { "https" } else { "http" };
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mock = Self { address: format!("{scheme}://{}", listener.local_addr().unwrap()), requests: Arc::default() };
        let shared = Arc::new((differences, mock.requests.clone()));
        thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                let (shared, tls) = (shared.clone(), tls.clone());
                thread::spawn(move || match tls {
                    None => serve(socket, &shared.0, &shared.1),
                    Some(tls) => {
                        let mut stream = StreamOwned::new(ServerConnection::new(tls).unwrap(), socket);
                        serve(&mut stream, &shared.0, &shared.1);
                        stream.conn.send_close_notify();
                        stream.conn.write_tls(&mut stream.sock).ok();
                    }
                });
            }
        });
        mock
    }

    pub fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }

    pub fn requests_for(&self, path: &str) -> Vec<Request> {
        self.requests().into_iter().filter(|request| request.path == path).collect()
    }
}

fn serve(mut socket: impl Read + Write, differences: &impl Fn(&Request) -> Option<Reply>, log: &Mutex<Vec<Request>>) {
    let lines = BufReader::new(&mut socket).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let head = lines.collect::<Vec<_>>().join("\n");
    let Some(target) = head.split(' ').nth(1) else { return };
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    let (path, query) = (path.trim_start_matches("/v1/").to_owned(), query.split('&').map(str::to_owned).collect());
    let request = {
        let mut log = log.lock().unwrap();
        let request = Request { earlier: log.iter().filter(|known| known.path == path).count(), path, query, head };
        log.push(request.clone());
        request
    };
    let Reply { status, headers, body, stays_open } = differences(&request).unwrap_or_else(|| sound_cluster(&request));
    let head = format!("HTTP/1.1 {status} Mock\r\nConnection: close\r\n{headers}\r\n");
    socket.write_all(&[head.into_bytes(), body].concat()).ok();
    if stays_open {
        socket.read_to_end(&mut Vec::new()).ok();
    }
}
