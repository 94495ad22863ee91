//! Runs an eBPF program on an IPv4 packet, once for each round.

pub fn compile(path: &str) -> impl FnMut(u64) -> String {
    let code = std::fs::read(path).unwrap().leak();
    let mut machine = rbpf::EbpfVmMbuff::new(Some(code)).unwrap();
    machine.cranelift_compile().unwrap();
    move |rounds| {
        let mut packet: Vec<u8> = (0..1024).map(|at| (at * 7) as u8).collect();
        packet[12..15].copy_from_slice(&[8, 0, 0x45]);
        let run = |round| {
            packet[100] = round as u8;
            let raw = packet.as_mut_ptr();
            // SAFETY: the machine asks for a lifetime that is too long, and keeps nothing.
            let packet = unsafe { std::slice::from_raw_parts_mut(raw, packet.len()) };
            machine.execute_program_cranelift(packet, &mut []).unwrap()
        };
        (0..rounds).map(run).fold(0, u64::wrapping_add).to_string()
    }
}
