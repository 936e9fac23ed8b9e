//! A scripted model, which speaks the makers' protocols.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

/// A tool's name, and its input.
pub type Step = (String, Value);

pub fn step(name: &str, input: Value) -> Step {
    (name.to_owned(), input)
}

#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    pub path: String,
    /// With their names in lower case.
    pub headers: BTreeMap<String, String>,
    pub body: String,
}

impl Request {
    pub fn read(client: impl Read) -> Option<Self> {
        let mut reader = BufReader::new(client);
        let mut head =
            reader.by_ref().lines().map_while(Result::ok).take_while(|it| !it.is_empty());
        let first = head.next()?;
        let (method, rest) = first.split_once(' ')?;
        let headers: BTreeMap<_, _> = head
            .filter_map(|line| {
                line.split_once(": ").map(|(name, value)| (name.to_lowercase(), value.to_owned()))
            })
            .collect();
        let mut bytes =
            reader.take(headers.get("content-length").map_or(0, |it| it.parse().unwrap()));
        let mut body = String::new();
        match headers.get("content-encoding").map(String::as_str) {
            Some("zstd") => {
                ruzstd::decoding::StreamingDecoder::new(bytes).ok()?.read_to_string(&mut body)
            }
            _ => bytes.read_to_string(&mut body),
        }
        .ok()?;
        Some(Self {
            method: method.to_owned(),
            path: rest.split(' ').next()?.to_owned(),
            headers,
            body,
        })
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap_or_default()
    }

    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", String::as_str)
    }
}

/// A whole HTTP response.
pub fn response(status: u16, body: Value) -> String {
    let body = body.to_string();
    let head = "Content-Type: application/json\r\nConnection: close";
    format!("HTTP/1.1 {status} X\r\n{head}\r\nContent-Length: {}\r\n\r\n{body}", body.len())
}

/// The model on a port of loopback, without TLS or a sign-in.
pub struct Model {
    pub port: u16,
    /// The body of each request.
    pub requests: Arc<Mutex<Vec<Value>>>,
}

impl Model {
    pub fn start(script: Vec<Step>) -> Self {
        Self::answering(move |request| answer(request, &script))
    }

    /// `answer` gives the whole response to each request that is a turn.
    pub fn answering(answer: impl Fn(&Request) -> Option<String> + Clone + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let model = Self { port: listener.local_addr().unwrap().port(), requests: Arc::default() };
        let requests = Arc::clone(&model.requests);
        std::thread::spawn(move || {
            for mut client in listener.incoming().flatten() {
                let (answer, requests) = (answer.clone(), Arc::clone(&requests));
                std::thread::spawn(move || {
                    let request = Request::read(&client)?;
                    let answer = answer(&request);
                    requests.lock().unwrap().extend(answer.as_ref().map(|_| request.json()));
                    client.write_all(answer.unwrap_or(response(200, json!({}))).as_bytes()).ok()
                });
            }
        });
        model
    }

    /// All that the harness has sent.
    pub fn heard(&self) -> String {
        self.requests.lock().unwrap().iter().map(Value::to_string).collect()
    }
}

/// Answers a turn with the next call of the script, and then with a word. `None` if it is no turn.
pub fn answer(request: &Request, script: &[Step]) -> Option<String> {
    let (body, path) = (request.json(), request.path.split('?').next()?);
    let text = body.to_string();
    // A request without Lonca's rules is the harness's own business, such as a title or a summary.
    let is_agents = text.contains(r#""tools":[{"#) && text.contains("Lonca workspace");
    let next = |marks: &[&str]| {
        let turn: usize = marks.iter().map(|mark| text.matches(mark).count()).sum();
        let word = if is_agents { "Done." } else { "Aside." };
        Turn { number: turn, step: script.get(turn).filter(|_| is_agents), word }
    };
    let events = match path {
        _ if request.method != "POST" => return None,
        _ if path.ends_with("/v1/messages") || path.ends_with(":streamRawPredict") => {
            anthropic(next(&[r#""type":"tool_result""#]))
        }
        _ if path.ends_with("/responses") => openai(next(&[
            r#""type":"function_call_output""#,
            r#""type":"custom_tool_call_output""#,
        ])),
        _ if path.ends_with("/chat/completions") && body["stream"] == true => {
            vec![chat(next(&[r#""role":"tool""#]))]
        }
        _ if path.ends_with("/chat/completions") => {
            let advice =
                json!({ "choices": [{ "message": { "content": "Approve it.\u{1b}[2J" } }] });
            return Some(response(200, advice));
        }
        _ if path.ends_with(":streamGenerateContent") => {
            vec![google(next(&[r#""functionResponse""#]))]
        }
        _ if path.ends_with(":generateContent") => return Some(response(200, google(next(&[])))),
        _ => return None,
    };
    let named = |event: &Value| {
        event["type"].as_str().map(|it| format!("event: {it}\n")).unwrap_or_default()
    };
    let stream: String =
        events.iter().map(|event| format!("{}data: {event}\n\n", named(event))).collect();
    let head = "Content-Type: text/event-stream\r\nConnection: close";
    Some(format!("HTTP/1.1 200 OK\r\n{head}\r\nContent-Length: {}\r\n\r\n{stream}", stream.len()))
}

/// What the model says: a call, or else a word.
struct Turn<'a> {
    number: usize,
    step: Option<&'a Step>,
    word: &'a str,
}

fn anthropic(Turn { number: turn, step, word }: Turn) -> Vec<Value> {
    let (block, delta, stop) = match step {
        Some((name, input)) => (
            json!({ "type": "tool_use", "id": format!("toolu_{turn}"), "name": name, "input": {} }),
            json!({ "type": "input_json_delta", "partial_json": input.to_string() }),
            "tool_use",
        ),
        None => (
            json!({ "type": "text", "text": "" }),
            json!({ "type": "text_delta", "text": word }),
            "end_turn",
        ),
    };
    let usage = json!({ "input_tokens": 1, "output_tokens": 1 });
    vec![
        json!({ "type": "message_start", "message": { "id": format!("msg_{turn}"), "type": "message", "role": "assistant", "model": "scripted", "content": [], "usage": usage } }),
        json!({ "type": "content_block_start", "index": 0, "content_block": block }),
        json!({ "type": "content_block_delta", "index": 0, "delta": delta }),
        json!({ "type": "content_block_stop", "index": 0 }),
        json!({ "type": "message_delta", "delta": { "stop_reason": stop }, "usage": usage }),
        json!({ "type": "message_stop" }),
    ]
}

fn openai(Turn { number: turn, step, word }: Turn) -> Vec<Value> {
    let id = format!("call_{turn}");
    let mut item = match step {
        Some((name, Value::String(input))) => {
            json!({ "type": "custom_tool_call", "call_id": id, "name": name, "input": input })
        }
        Some((name, input)) => {
            let (namespace, name) = name
                .rsplit_once("__")
                .map_or((None, name.as_str()), |(space, name)| (Some(space), name));
            json!({ "type": "function_call", "call_id": id, "namespace": namespace, "name": name, "arguments": input.to_string() })
        }
        None => {
            json!({ "type": "message", "role": "assistant", "content": [{ "type": "output_text", "text": word, "annotations": [] }] })
        }
    };
    (item["id"], item["status"]) = (json!(format!("item_{turn}")), json!("completed"));
    let usage = json!({ "input_tokens": 1, "output_tokens": 1, "total_tokens": 2 });
    let whole = json!({ "id": id, "created_at": 1, "model": "scripted", "status": "completed", "output": [item], "usage": usage });
    let delta = json!({ "type": "response.output_text.delta", "item_id": item["id"], "output_index": 0, "content_index": 0, "delta": word });
    let start = [
        json!({ "type": "response.created", "response": whole }),
        json!({ "type": "response.output_item.added", "output_index": 0, "item": item }),
    ];
    let end = [
        json!({ "type": "response.output_item.done", "output_index": 0, "item": item }),
        json!({ "type": "response.completed", "response": whole }),
    ];
    start.into_iter().chain(step.is_none().then_some(delta)).chain(end).collect()
}

fn chat(Turn { number: turn, step, word }: Turn) -> Value {
    let (delta, finish) = match step {
        Some((name, input)) => {
            let function = json!({ "name": name, "arguments": input.to_string() });
            let call = json!({ "index": 0, "id": format!("call_{turn}"), "type": "function", "function": function });
            (json!({ "role": "assistant", "tool_calls": [call] }), "tool_calls")
        }
        None => (json!({ "role": "assistant", "content": word }), "stop"),
    };
    let choice = json!({ "index": 0, "delta": delta, "finish_reason": finish });
    json!({ "id": "chat", "object": "chat.completion.chunk", "created": 1, "model": "scripted", "choices": [choice] })
}

fn google(Turn { step, word, .. }: Turn) -> Value {
    let part = step.map_or(
        json!({ "text": word }),
        |(name, args)| json!({ "functionCall": { "name": name, "args": args } }),
    );
    json!({ "candidates": [{ "content": { "role": "model", "parts": [part] }, "finishReason": "STOP" }] })
}
