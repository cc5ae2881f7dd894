//! A broker and a Redis that allow nothing until it is granted. Each keeps an open port for the test itself.

use std::ffi::CString;
use std::{fs, ptr};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rdkafka::ClientConfig;
use rdkafka::bindings::{self as native, rd_kafka_AclOperation_t as Operation};
use rdkafka::bindings::{
    rd_kafka_ResourcePatternType_t as Pattern, rd_kafka_ResourceType_t as Resource,
};
use rdkafka::producer::{BaseProducer, Producer};
use tempfile::TempDir;

use crate::support::broker::Broker;
use crate::support::redis::{Flavor, Server, free_port};

pub const USERS: [&str; 4] = ["worker", "producer", "auditor", "operator"];
pub const PASSWORD: &str = "c0rrect-h0rse-battery";

pub struct Servers {
    pub broker: Broker,
    pub redis: Server,
    pub certificate_port: u16,
    pub sasl_port: u16,
    pub redis_port: u16,
    folder: TempDir,
}

impl Servers {
    pub fn start() -> Self {
        let folder = TempDir::new().unwrap();
        write_credentials(&folder);
        let [certificate_port, sasl_port, redis_port] = [(); 3].map(|()| free_port());
        let path = folder.path().display();
        let redis = Server::start_with(
            Flavor::System,
            &format!(
                "tls-port {redis_port}\ntls-auth-clients no\n\
                 tls-cert-file {path}/server.pem\ntls-key-file {path}/server.key"
            ),
        );
        let mut broker = Broker::stopped();
        let listeners = format!(
            "PLAINTEXT://{},SSL://127.0.0.1:{certificate_port},SASL_SSL://127.0.0.1:{sasl_port}",
            broker.address()
        );
        let controller = broker.controller_address();
        let users = USERS
            .map(|user| format!("user_{user}=\"{PASSWORD}\""))
            .join(" ");
        let (sasl, modules) = ("listener.name.sasl_ssl", "org.apache.kafka.common.security");
        let properties = format!(
            "listeners={listeners},CONTROLLER://{controller}
            advertised.listeners={listeners}
            listener.security.protocol.map=CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SSL:SSL,SASL_SSL:SASL_SSL
            authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
            super.users=User:ANONYMOUS
            ssl.keystore.type=PEM
            ssl.keystore.location={path}/server.both
            ssl.truststore.type=PEM
            ssl.truststore.location={path}/authority.pem
            listener.name.ssl.ssl.client.auth=required
            ssl.principal.mapping.rules=RULE:^CN=(.*)$/$1/
            sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-512
            {sasl}.plain.sasl.jaas.config={modules}.plain.PlainLoginModule required {users};
            {sasl}.scram-sha-512.sasl.jaas.config={modules}.scram.ScramLoginModule required;"
        );
        let scram = USERS
            .map(|user| format!("--add-scram SCRAM-SHA-512=[name={user},password={PASSWORD}]"));
        broker.start_with(&[
            ("MORE_PROPERTIES", &properties),
            ("FORMAT_OPTIONS", &scram.join(" ")),
        ]);
        Self {
            broker,
            redis,
            certificate_port,
            sasl_port,
            redis_port,
            folder,
        }
    }

    pub fn file(&self, name: &str) -> String {
        self.folder.path().join(name).display().to_string()
    }

    /// Grants what `init --print` lists, and nothing else. Redis's users are named `INSTALLATION-ROLE`.
    pub fn grant(&self, installation: &str, plan: &str) {
        let mut client = ClientConfig::new();
        let client = client.set("bootstrap.servers", self.broker.address());
        let client: BaseProducer = client.create().unwrap();
        let mut acls = Vec::new();
        for user in USERS {
            let (_, section) = plan.split_once(&format!("\n\n{user}: ")).unwrap();
            for line in section.lines().skip(1).take_while(|line| !line.is_empty()) {
                let (resource, rights) = line.split_once(": ").unwrap();
                if resource == "redis" {
                    let login = format!("{installation}-{user} on >{PASSWORD}");
                    self.redis.run(&format!("ACL SETUSER {login} {rights}"));
                } else {
                    acls.extend(rights.split(", ").map(|right| acl(user, resource, right)));
                }
            }
        }
        // SAFETY: the client outlives the queue, and each pointer is destroyed once, after its last use.
        unsafe {
            let client = client.client().native_ptr();
            let queue = native::rd_kafka_queue_new(client);
            native::rd_kafka_CreateAcls(client, acls.as_mut_ptr(), acls.len(), ptr::null(), queue);
            let answer = native::rd_kafka_queue_poll(queue, -1);
            assert_eq!(native::rd_kafka_event_error(answer) as i32, 0);
            native::rd_kafka_event_destroy(answer);
            native::rd_kafka_queue_destroy(queue);
            native::rd_kafka_AclBinding_destroy_array(acls.as_mut_ptr(), acls.len());
        }
    }
}

/// The rdkafka crate has no call for ACLs.
fn acl(user: &str, resource: &str, right: &str) -> *mut native::rd_kafka_AclBinding_t {
    let (kind, name) = resource.split_once(' ').unwrap();
    let kind = match kind {
        "topic" => Resource::RD_KAFKA_RESOURCE_TOPIC,
        "group" => Resource::RD_KAFKA_RESOURCE_GROUP,
        _ => panic!("an unknown resource: {resource}"),
    };
    let operation = match right {
        "Read" => Operation::RD_KAFKA_ACL_OPERATION_READ,
        "Write" => Operation::RD_KAFKA_ACL_OPERATION_WRITE,
        "Describe" => Operation::RD_KAFKA_ACL_OPERATION_DESCRIBE,
        "DescribeConfigs" => Operation::RD_KAFKA_ACL_OPERATION_DESCRIBE_CONFIGS,
        _ => panic!("an unknown right: {right}"),
    };
    let [name, principal] = [name, &format!("User:{user}")].map(|it| CString::new(it).unwrap());
    // SAFETY: it copies the strings, and writes no error text into a buffer of size 0.
    unsafe {
        native::rd_kafka_AclBinding_new(
            kind,
            name.as_ptr(),
            Pattern::RD_KAFKA_RESOURCE_PATTERN_LITERAL,
            principal.as_ptr(),
            c"*".as_ptr(),
            operation,
            native::rd_kafka_AclPermissionType_t::RD_KAFKA_ACL_PERMISSION_TYPE_ALLOW,
            ptr::null_mut(),
            0,
        )
    }
}

fn write_credentials(folder: &TempDir) {
    let write = |name: &str, text: &str| fs::write(folder.path().join(name), text).unwrap();
    let named = |name: &str| {
        let mut names = CertificateParams::new(["127.0.0.1".into()]).unwrap();
        names.distinguished_name.push(DnType::CommonName, name);
        names
    };
    let mut authority = named("authority");
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
    write("authority.pem", &authority.pem());
    for name in ["server", "worker"] {
        let key = KeyPair::generate().unwrap();
        let certificate = named(name).signed_by(&key, &authority).unwrap().pem();
        write(&format!("{name}.pem"), &certificate);
        write(&format!("{name}.key"), &key.serialize_pem());
        write(
            &format!("{name}.both"),
            &(key.serialize_pem() + &certificate),
        );
    }
    write("password", &format!("{PASSWORD}\n"));
}
