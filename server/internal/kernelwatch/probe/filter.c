//go:build ignore

// A socket filter that drops nothing, and notes when each connection's bytes arrive.
// It is attached to Weft's listeners, and the sockets that they accept inherit it.
// ../table.go reads what it writes. After a change, run tools/ebpf/generate.

#include <linux/bpf.h>
#include <linux/if_ether.h>
#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

#define WINDOW 16 // slots in which a key may lie
#define MARKS 8
#define SYN_TIMEOUT_NS 1000000000 // a longer handshake has had a packet sent again

#define SYN 0x02
#define RST 0x04
#define ACK 0x10

// The loader finds where the running kernel keeps these.
struct tcp_sock {
	__u32 rcv_nxt, copied_seq, srtt_us, total_retrans, packets_out;
	__u64 delivered_mstamp;
} __attribute__((preserve_access_index));

// A moment is CLOCK_MONOTONIC in units of 1024 ns, cut to 32 bits, and never 0. A mark is an offset
// in the stream above the moment at which the bytes from there to the next mark became readable.
struct slot {
	__u64 key; // 0 while the slot is free
	__u64 latest; // the newest mark
	__u32 rtt_us;
	__u32 lost; // to retransmissions, in all
	__u32 established; // 0 during the handshake
	__u32 first_seq;
	__u32 next_seq;
	__u32 retransmits;
	__u32 lost_until; // the end of the last stall that was counted
	__u32 gap_since; // when bytes arrived ahead of missing ones
	__u64 syn_ns;
	__u64 pushed; // marks, into the ring
	__u64 ring[MARKS];
};

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, 1); // the loader sets it
	__type(key, __u32);
	__type(value, struct slot);
} weft_conns SEC(".maps");

volatile const __u64 seed;
volatile const __u32 slot_mask;

struct tcp_header {
	__u32 ports, seq, ack;
	__u8 words, flags;
};

static __always_inline __u32 moment(__u64 ns) { return ns >> 10 | 1; }

static __always_inline int before(__u32 a, __u32 b) { return (__s32)(a - b) < 0; }

static __always_inline __u64 mix(__u64 sum, __u64 word)
{
	sum = (sum ^ word) * 0x9e3779b97f4a7c15;
	return sum ^ sum >> 32;
}

static __always_inline __u64 key_of(struct __sk_buff *skb, struct bpf_sock *sk, __u32 ports)
{
	__u64 addresses[4], sum = mix(seed, ports);
	int ipv4 = skb->protocol == bpf_htons(ETH_P_IP);
	if (ipv4 && sk->state != BPF_TCP_LISTEN) { // cheaper than copying from the packet
		sum = mix(sum, (__u64)sk->src_ip4 << 32 | sk->dst_ip4);
	} else if (ipv4) {
		bpf_skb_load_bytes_relative(skb, 12, addresses, 8, BPF_HDR_START_NET);
		sum = mix(sum, addresses[0]);
	} else {
		bpf_skb_load_bytes_relative(skb, 8, addresses, 32, BPF_HDR_START_NET);
		for (int i = 0; i < 4; i++)
			sum = mix(sum, addresses[i]);
	}
	return mix(sum, 0) | 1ULL << 63;
}

// Entry 0 is the table's header.
static __always_inline struct slot *candidate(__u64 key, __u32 step)
{
	__u32 index = 1 + ((key + step) & slot_mask);
	return bpf_map_lookup_elem(&weft_conns, &index);
}

static __always_inline struct slot *find(__u64 key)
{
#pragma nounroll
	for (__u32 step = 0; step < WINDOW; step++) {
		struct slot *s = candidate(key, step);
		if (s && s->key == key)
			return s;
	}
	return 0;
}

// claim takes a free slot, or else that of an unfinished handshake, so that a flood of SYNs holds none.
static __always_inline struct slot *claim(__u64 key)
{
#pragma nounroll
	for (__u32 step = 0; step < 2 * WINDOW; step++) {
		struct slot *s = candidate(key, step % WINDOW);
		if (!s)
			return 0;
		__u64 owner = s->key;
		if ((!owner || (step >= WINDOW && !s->established)) && __sync_val_compare_and_swap(&s->key, owner, key) == owner)
			return s;
	}
	return 0;
}

static __always_inline void open_slot(__u64 key, __u32 first_seq)
{
	struct slot *s = find(key);
	if (s && s->first_seq == first_seq)
		return; // the same SYN again
	if (!s && !(s = claim(key)))
		return;
	__builtin_memset(&s->latest, 0, sizeof(*s) - sizeof(s->key));
	s->first_seq = s->next_seq = first_seq;
	s->syn_ns = bpf_ktime_get_ns();
}

static __always_inline void end_handshake(struct slot *s)
{
	__u64 now = bpf_ktime_get_ns(), took = now - s->syn_ns;
	if (took < SYN_TIMEOUT_NS)
		s->rtt_us = took / 1000 ?: 1;
	else
		s->lost = took >> 10;
	s->established = moment(now);
}

// count_stall adds the time for which sent bytes have made no progress, if some had to be sent again.
static __always_inline void count_stall(struct slot *s, struct tcp_sock *tcp)
{
	__u32 now = moment(bpf_ktime_get_ns()), since = moment(tcp->delivered_mstamp * 1000);
	if (s->lost_until && now - s->lost_until < now - since)
		since = s->lost_until;
	if (tcp->packets_out && before(since, now))
		s->lost += now - since;
	s->retransmits = tcp->total_retrans;
	s->lost_until = now;
}

// note_bytes marks bytes that become readable. received and read are sequence numbers of the socket.
static __always_inline void note_bytes(struct slot *s, __u32 seq, __u32 length, __u32 received, __u32 read)
{
	// The socket lags while its owner holds it, and is ahead once a gap has been filled.
	__u32 next = before(s->next_seq, received) ? received : s->next_seq;
	if (!before(next, seq + length))
		return;
	__u32 now = moment(bpf_ktime_get_ns());
	if (before(next, seq)) {
		s->gap_since = s->gap_since ?: now;
		return;
	}
	if (s->gap_since) {
		s->lost += now - s->gap_since;
		s->gap_since = 0;
	}
	s->next_seq = seq + length;

	// The oldest mark stays while its bytes are unread. The newest one is given up instead.
	__u64 pushed = s->pushed, second = s->ring[(pushed + 1) % MARKS];
	if (s->latest && !(second && before(read - s->first_seq, second >> 32))) {
		s->ring[pushed % MARKS] = s->latest;
		s->pushed = pushed + 1;
	}
	*(volatile __u64 *)&s->latest = (__u64)(next - s->first_seq) << 32 | now;
}

static __always_inline void watch(struct __sk_buff *skb)
{
	struct tcp_header header;
	struct bpf_sock *sk = skb->sk;
	if (!sk || bpf_skb_load_bytes(skb, 0, &header, 14))
		return;
	__u32 state = sk->state, seq = bpf_ntohl(header.seq), length = skb->len - (header.words >> 4) * 4;
	struct tcp_sock *tcp = bpf_skc_to_tcp_sock(sk);
	if (!tcp || (state == BPF_TCP_ESTABLISHED && !length && !(header.flags & RST) && !tcp->total_retrans))
		return;

	__u64 key = key_of(skb, sk, header.ports);
	if (header.flags & SYN) {
		if (state == BPF_TCP_LISTEN && !(header.flags & (ACK | RST)))
			open_slot(key, seq + 1);
		return;
	}
	struct slot *s = find(key);
	if (!s)
		return;

	__u32 received = s->first_seq, read = s->first_seq;
	switch (state) {
	case BPF_TCP_LISTEN: // the handshake's last packet, which may bring bytes
		if (header.flags & RST) {
			s->key = 0;
			return;
		}
		break;
	case BPF_TCP_ESTABLISHED:
	case BPF_TCP_CLOSE_WAIT:
	case BPF_TCP_SYN_RECV:
		received = tcp->rcv_nxt;
		read = tcp->copied_seq;
		if (header.flags & RST) {
			if (seq == received) // as TCP demands
				s->key = 0;
			return;
		}
		if (tcp->srtt_us)
			s->rtt_us = tcp->srtt_us >> 3 ?: 1;
		if (tcp->total_retrans != s->retransmits)
			count_stall(s, tcp);
		break;
	default: // Weft has closed its side
		s->key = 0;
		return;
	}
	if (!s->established)
		end_handshake(s);
	if (length)
		note_bytes(s, seq, length, received, read);
}

SEC("socket")
int weft_watch(struct __sk_buff *skb)
{
	watch(skb);
	return -1; // keep every byte
}

// The kernel lets only a program with a licence like this read its structures.
char licence[] SEC("license") = "Dual MIT/GPL";
