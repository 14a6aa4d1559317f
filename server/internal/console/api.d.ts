// The answers of the admin API (docs/api.md), as far as the console reads them. Only the type checker loads this file.

export interface Identity { system: string; token: string; scopes: string[] }
export interface Failures { failures: { instance: string; error: string }[] }

export interface Member { id: string; name: string; address: string; leader: boolean; voter: boolean; lag: number; reachable: boolean }

export interface Instance {
  name: string; state: string; drained: boolean; load: number; applications: string[] | null;
  workers: { state: string }[] | null; host: string; http_address: string; function_address: string; since: string;
}

export interface Process {
  name: string; role: string; app?: string; release?: number; canary?: boolean; instance: string; pid: number; state: string;
  restarts: number; load: number; started?: string; counters?: Record<string, number>; problem?: string;
  last_exit?: { at: string; reason: string; stderr: string[] | null; stacks?: string };
}

export interface Latency { mean_us: number; p50_us: number; p99_us: number }

export interface Point {
  time: string; seconds: number; requests: number; rate: number; errors?: number;
  total?: Latency; stages?: Record<string, Latency>;
}

export interface Traffic extends Failures { apps: string[]; instances: string[]; points: Point[] }

export interface SlowRequest {
  at: string; instance: string; app: string; id: string; request_id: string; trace_id?: string; method: string; host?: string;
  path: string; status?: number; outcome: string; client: string; queue: string; worker?: string;
  total_ns: number; lock_wait_ns: number; stages_ns: Record<string, number>;
}

export interface Connection {
  instance: string; port: string; local: string; remote: string; proxy?: string; state: string; source: string;
  rtt_us: number; retransmits: number; kernel_wait_us: number | null; accept_wait_us: number | null;
  unread_bytes: number; received_bytes: number; sent_bytes: number;
}

export interface Watcher { instance: string; total: number; source?: string; notes?: string[]; error?: string }

export interface App {
  name: string; state: string; release: number; canary?: number; canary_percent?: number; rollout?: string;
  routes: string[] | null; wanted: number; serving: number;
  instances: { instance: string; release: number; wanted: number; serving: number; problem?: string }[] | null;
}

export interface Release { number: number; state: string; digest: string; size: number; args: string[] | null; created: string; by: string }

export interface Rollout { id: string; events: { text: string }[] | null; ended?: boolean; failed?: boolean; result?: string }

export interface Holder { owner: string; label: string; host: string; pid: number }
export interface Lock extends Holder { name: string; key: (string | null)[] | null; mode: string; token: string; since: string }
export interface LockSearch { locks: Lock[]; matches: number; names: { name: string; locks: number }[] }

export interface LockStats {
  locks: number; waiters: number; leases: number; grants: number; deadlocks: number; expired_leases: number;
  recovering_seconds: number; largest: (Holder & { locks: number })[];
}

export interface Queue {
  instance: string; name: string; apps: string[] | null; workers: number; slots: number; running: number; waiting: number;
  length: number; wait_ns: number; oldest_ns: number; hold: string; overloaded: boolean; tripped: boolean; stalled: boolean;
  started: number; refused: Record<string, number>;
}

export interface Cache {
  app: string; name: string; instance: string; release: number; canary: boolean; size: number; memory: number;
  hits: number; misses: number; evictions: number; clears: number;
}

export interface DaemonFailure { code: number; reason: string; time: string; stack?: string }

export interface Daemon {
  class: string; id: string; name: string; app: string; state: string; instance: string; pid: number; release: number;
  started_by: string; tenant: string; user: string; created: string; events: number; errors: number; pending: number;
  parked: number; last_error: DaemonFailure | null;
}

export interface DaemonDetails extends Daemon {
  timers: { name: string; due: string }[]; topics: string[];
  params: Record<string, string>; params_body?: string; params_body_base64?: string;
  saved: Record<string, string>; saved_body?: string; saved_body_base64?: string;
}

export interface Message { fields: Record<string, string>; body?: string; body_base64?: string }
export interface Parked { id: string; timer?: string; topic?: string; sent: string; sender: string; message: Message; failure: DaemonFailure }

export interface Session { app: string; handle: string; user: string; created: string; used: string; expires: string; bytes: number }
export interface SystemEvent { id: number; time: string; kind: string; event: string; subject: string; instance: string; warning: boolean }
export interface AuditEntry { id: number; time: string; who: string; action: string; target: string; detail: string; error?: string }

/** What each GET answers. A * stands for a name. */
export interface Reads {
  "whoami": Identity;
  "cluster": { members: Member[] };
  "instances": { instances: Instance[] };
  "processes": { processes: Process[] };
  "traffic": Traffic;
  "slow": { requests: SlowRequest[] } & Failures;
  "connections": { connections: Connection[]; parts: Watcher[] };
  "apps": { apps: App[] };
  "apps/*/releases": { releases: Release[] };
  "rollouts/*": Rollout;
  "stats": LockStats;
  "locks": { locks: Lock[]; next: string };
  "locks/search": LockSearch;
  "waiters": { locks: Lock[]; next: string };
  "queues": { queues: Queue[] } & Failures;
  "caches": { caches: Cache[] } & Failures;
  "daemons": { daemons: Daemon[]; next: string };
  "daemons/*": DaemonDetails;
  "daemons/*/parked": { messages: Parked[]; next: string };
  "sessions": { sessions: Session[]; next: string };
  "events": { events: SystemEvent[]; next: string };
  "audit": { entries: AuditEntry[]; next: string };
}

export interface Obeyed { instances: string[]; missed: string[] }
type Nothing = Record<string, never>;

/** What each POST takes and answers. */
export interface Actions {
  "console/signin": [{ link: string }, { key: string }];
  "console/signout": [Nothing, Nothing];
  "instances/*/drain": [Nothing, Nothing];
  "instances/*/resume": [Nothing, Nothing];
  "instances/*/restart": [Nothing, Nothing];
  "instances/*/start": [Nothing, Nothing];
  "processes/restart": [{ instance: string; name: string }, { restarted: string[] }];
  "apps/*/rollback": [{ to?: number }, Rollout];
  "apps/*/promote": [Nothing, Rollout];
  "apps/*/stop": [Nothing, Rollout];
  "apps/*/start": [Nothing, Rollout];
  "locks/remove": [Pick<Lock, "name" | "key" | "mode" | "owner">, { removed: number; more: boolean }];
  "queues/*/hold": [{ at: string; instance?: string }, Obeyed];
  "queues/*/release": [{ instance?: string }, Obeyed];
  "queues/*/resize": [{ parallel?: number; length?: number; wait?: string }, unknown];
  "caches/clear": [{ app: string; name: string; instance?: string }, Obeyed];
  "daemons/*/restart": [{ wait: boolean }, unknown];
  "daemons/*/stop": [{ wait: boolean }, unknown];
  "daemons/*/parked/retry": [{ message_id: string } | { all: true }, { count: number }];
  "daemons/*/parked/drop": [{ message_id: string } | { all: true }, { count: number }];
  "sessions/end": [{ app?: string; handle?: string; user?: string }, { ended: number }];
}
