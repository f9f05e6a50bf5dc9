"builtin.module"() ({
  "sass.func"() <{reference = "247601ff000a0000ff008e0700e40f00027a060000580000000f000000e20f00247607ff00590000ff008e0700e20f00b97a240000460000000a000000e40f00b97a260000580000000a000000e40f00817900062404000000191e0c00a80e00817904062408000000191e0c006201001978000003000000ff06000000c84f001278000008000000ffc08e0700c80f00107a080000000001ffe0f10700ca0f00247609ff00010001ff060e0000ca0f00817902082400000000191e0c00a20e00357415ff00000000ff01000000e20f0090782626040000003fe0f10f00e20f000278140020010000000f000000c60f009072273f270000003fe47f0800e20f00827b020200008000000a000000704e0044730002e0feffffffffc30300ea3f02247e02ff26000000ff008e0f00e20f00027c030027000000000f000800ca0f008679000204fcffff2419100c00e20f004d790000000000000000800300ea0f002478040402000000ff008e0700e20f005079001480feffffffffc30300ec0f002472040404000000ff028e0700e20f005079001460feffffffffc30300ec0f0047790000f0ffffffffff830300c00f0018790000000000000000000000c00f0018790000000000000000000000c00f0018790000000000000000000000c00f0018790000000000000000000000c00f0018790000000000000000000000c00f0018790000000000000000000000c00f0018790000000000000000000000c00f0018790000000000000000000000c00f0018790000000000000000000000c00f0018790000000000000000000000c00f0018790000000000000000000000c00f0018790000000000000000000000c00f0018790000000000000000000000c00f00", sm = "sm_80", sym_name = "calls_through_pointer", version = 1 : i32}> ({
    %22 = "sass.IMAD_0x624"() <{control = 2034 : i32, defs = array<i32: 257>, mods = ["MOV", "U32"], syntax = "RZ, RZ, c[0x0][0x28]"}> : () -> !sass.reg
    %23 = "sass.MOV_0xa02"() <{control = 2033 : i32, defs = array<i32: 262>, syntax = "c[0x0][0x160]"}> : () -> !sass.reg
    %24 = "sass.IMAD_0x624"() <{control = 2033 : i32, defs = array<i32: 263>, mods = ["MOV", "U32"], syntax = "RZ, RZ, c[0x0][0x164]"}> : () -> !sass.reg
    %25:2 = "sass.ULDC_0xab9"() <{control = 2034 : i32, defs = array<i32: 131620>, mods = ["64"], syntax = "c[0x0][0x118]"}> : () -> (!sass.ureg, !sass.ureg)
    %26:2 = "sass.ULDC_0xab9"() <{control = 2034 : i32, defs = array<i32: 131622>, mods = ["64"], syntax = "c[0x0][0x160]"}> : () -> (!sass.ureg, !sass.ureg)
    %27 = "sass.LDG_0x1981"(%23, %24, %25#0, %25#1) <{control = 1876 : i32, defs = array<i32: 256>, mods = ["E"], syntax = "[(%, %)<64>+0x4] with(%, %)", unprinted = array<i64: 32, 36>}> : (!sass.reg, !sass.reg, !sass.ureg, !sass.ureg) -> !sass.reg
    %28 = "sass.LDG_0x1981"(%23, %24, %25#0, %25#1) <{control = 177 : i32, defs = array<i32: 260>, mods = ["E"], syntax = "[(%, %)<64>+0x8] with(%, %)", unprinted = array<i64: 32, 36>}> : (!sass.reg, !sass.reg, !sass.ureg, !sass.ureg) -> !sass.reg
    %29 = "sass.SHF_0x819"(%27) <{control = 10212 : i32, defs = array<i32: 256>, mods = ["L", "U32"], syntax = "%, 0x3, RZ"}> : (!sass.reg) -> !sass.reg
    %30 = "sass.LOP3_0x812"(%29) <{control = 2020 : i32, defs = array<i32: 256>, mods = ["LUT"], syntax = "%, 0x8, RZ, 0xc0, not PT"}> : (!sass.reg) -> !sass.reg
    %31:2 = "sass.IADD3_0xa10"(%30) <{control = 2021 : i32, defs = array<i32: 264, 65792>, syntax = "%, c[0x4][0x0], RZ"}> : (!sass.reg) -> (!sass.reg, !sass.pred)
    %32 = "sass.IMAD_0x624"(%31#1) <{control = 2021 : i32, defs = array<i32: 265>, mods = ["X"], syntax = "RZ, RZ, c[0x4][0x4], %"}> : (!sass.pred) -> !sass.reg
    %33 = "sass.LDG_0x1981"(%31#0, %32, %25#0, %25#1) <{control = 1873 : i32, defs = array<i32: 258>, mods = ["E"], syntax = "[(%, %)<64>] with(%, %)", unprinted = array<i64: 32, 36>}> : (!sass.reg, !sass.reg, !sass.ureg, !sass.ureg) -> !sass.reg
    %34 = "sass.HFMA2_0x435"() <{control = 2033 : i32, defs = array<i32: 277>, mods = ["MMA"], syntax = "-RZ, RZ, 0, 0"}> : () -> !sass.reg
    %35:2 = "sass.UIADD3_0x1890"(%26#0) <{control = 2033 : i32, defs = array<i32: 131366, 196864>, syntax = "%, 0x4, URZ"}> : (!sass.ureg) -> (!sass.ureg, !sass.upred)
    %36 = "sass.MOV_0x802"() <{control = 2019 : i32, defs = array<i32: 276>, syntax = "@L120"}> : () -> !sass.reg
    %37 = "sass.UIADD3_0x1290"(%26#1, %35#1) <{control = 2033 : i32, defs = array<i32: 131367>, mods = ["X"], syntax = "URZ, %, URZ, %, not UPT"}> : (!sass.ureg, !sass.upred) -> !sass.ureg
    %38:2 = "sass.LDC_0xb82"(%33) <{control = 10040 : i32, defs = array<i32: 514>, mods = ["64"], syntax = "c[0x2][%]"}> : (!sass.reg) -> (!sass.reg, !sass.reg)
    %39 = "sass.CALL_0x344"(%38#0, %38#1, %28, %36, %34) <{control = 73717 : i32, defs = array<i32: 33554692>, mods = ["REL", "NOINC"], syntax = "(%, %) 0x0 with(%, %, %)"}> : (!sass.reg, !sass.reg, !sass.reg, !sass.reg, !sass.reg) -> !sass.reg
    "sass.fallthrough"()[^bb1] <{control = -1 : i32, sizes = array<i32: 0>}> : () -> ()
  ^bb1:  // pred: ^bb0
    "sass.label"() <{control = -1 : i32, syntax = "@L120"}> : () -> ()
    %40 = "sass.IMAD_0x1e24"(%35#0) <{control = 2033 : i32, defs = array<i32: 258>, mods = ["U32"], syntax = "RZ, RZ, %"}> : (!sass.ureg) -> !sass.reg
    %41 = "sass.MOV_0x1c02"(%37) <{control = 2021 : i32, defs = array<i32: 259>, syntax = "%"}> : (!sass.ureg) -> !sass.reg
    "sass.STG_0x1986"(%40, %41, %39, %25#0, %25#1) <{control = 2033 : i32, mods = ["E"], syntax = "[(%, %)<64>+-0x4], % with(%, %)", unprinted = array<i64: 64, 36>}> : (!sass.reg, !sass.reg, !sass.reg, !sass.ureg, !sass.ureg) -> ()
    "sass.exit"() <{control = 2037 : i32}> : () -> ()
  ^bb2:  // no predecessors
    "sass.label"() <{control = -1 : i32, syntax = "@L160"}> : () -> ()
    %42:3 = "sass.live_in"() <{control = -1 : i32, defs = array<i32: 260, 532>}> : () -> (!sass.reg, !sass.reg, !sass.reg)
    %43 = "sass.IMAD_0x824"(%42#0) <{control = 2033 : i32, defs = array<i32: 260>, mods = ["SHL", "U32"], syntax = "%, 0x2, RZ"}> : (!sass.reg) -> !sass.reg
    "sass.RET_0x950"(%42#1, %42#2, %43) <{control = 2038 : i32, mods = ["REL", "NODEC"], syntax = "(%, %) 0x0 with(%)"}> : (!sass.reg, !sass.reg, !sass.reg) -> ()
  ^bb3:  // no predecessors
    "sass.label"() <{control = -1 : i32, syntax = "@L180"}> : () -> ()
    %44:3 = "sass.live_in"() <{control = -1 : i32, defs = array<i32: 260, 532>}> : () -> (!sass.reg, !sass.reg, !sass.reg)
    %45 = "sass.IMAD_0x224"(%44#0, %44#0) <{control = 2033 : i32, defs = array<i32: 260>, syntax = "%, %, RZ"}> : (!sass.reg, !sass.reg) -> !sass.reg
    "sass.RET_0x950"(%44#1, %44#2, %45) <{control = 2038 : i32, mods = ["REL", "NODEC"], syntax = "(%, %) 0x0 with(%)"}> : (!sass.reg, !sass.reg, !sass.reg) -> ()
  ^bb4:  // pred: ^bb4
    "sass.BRA_0x947"()[^bb4] <{control = 2016 : i32, sizes = array<i32: 0>}> : () -> ()
  ^bb5:  // no predecessors
    "sass.NOP_0x918"() <{control = 2016 : i32}> : () -> ()
    "sass.NOP_0x918"() <{control = 2016 : i32}> : () -> ()
    "sass.NOP_0x918"() <{control = 2016 : i32}> : () -> ()
    "sass.NOP_0x918"() <{control = 2016 : i32}> : () -> ()
    "sass.NOP_0x918"() <{control = 2016 : i32}> : () -> ()
    "sass.NOP_0x918"() <{control = 2016 : i32}> : () -> ()
    "sass.NOP_0x918"() <{control = 2016 : i32}> : () -> ()
    "sass.NOP_0x918"() <{control = 2016 : i32}> : () -> ()
    "sass.NOP_0x918"() <{control = 2016 : i32}> : () -> ()
    "sass.NOP_0x918"() <{control = 2016 : i32}> : () -> ()
    "sass.NOP_0x918"() <{control = 2016 : i32}> : () -> ()
    "sass.NOP_0x918"() <{control = 2016 : i32}> : () -> ()
    "sass.NOP_0x918"() <{control = 2016 : i32}> : () -> ()
    "sass.unreachable"() <{control = -1 : i32}> : () -> ()
  }) : () -> ()
  "sass.func"() <{reference = "247601ff000a0000ff008e0700e40f000c7a00ff005a00007052f00300e20f00b97a040000460000000a000000e20f00247405ff4523c17fff008e0700e20f00027a020000580000000f000000e40f00027a030000590000000f000000d00f0047890000100000000000800300ea0f00817905020400000000191e0c0064010086790002050000000419100c00e20f024d790000000000000000800300ea0f0047790000f0ffffffffff830300c00f0018790000000000000000000000c00f0018790000000000000000000000c00f0018790000000000000000000000c00f0018790000000000000000000000c00f0018790000000000000000000000c00f0018790000000000000000000000c00f0018790000000000000000000000c00f0018790000000000000000000000c00f0018790000000000000000000000c00f0018790000000000000000000000c00f0018790000000000000000000000c00f0018790000000000000000000000c00f0018790000000000000000000000c00f00", sm = "sm_80", sym_name = "nan_payload", version = 1 : i32}> ({
    %14 = "sass.IMAD_0x624"() <{control = 2034 : i32, defs = array<i32: 257>, mods = ["MOV", "U32"], syntax = "RZ, RZ, c[0x0][0x28]"}> : () -> !sass.reg
    %15 = "sass.ISETP_0xa0c"() <{control = 2033 : i32, defs = array<i32: 65792, 65791>, mods = ["NE", "AND"], syntax = "RZ, c[0x0][0x168], PT"}> : () -> !sass.pred
    %16:2 = "sass.ULDC_0xab9"() <{control = 2033 : i32, defs = array<i32: 131588>, mods = ["64"], syntax = "c[0x0][0x118]"}> : () -> (!sass.ureg, !sass.ureg)
    %17 = "sass.IMAD_0x424"() <{control = 2033 : i32, defs = array<i32: 261>, mods = ["MOV", "U32"], syntax = "RZ, RZ, 0x7fc12345"}> : () -> !sass.reg
    %18 = "sass.MOV_0xa02"() <{control = 2034 : i32, defs = array<i32: 258>, syntax = "c[0x0][0x160]"}> : () -> !sass.reg
    %19 = "sass.MOV_0xa02"() <{control = 2024 : i32, defs = array<i32: 259>, syntax = "c[0x0][0x164]"}> : () -> !sass.reg
    "sass.BRA_0x947"(%15, %17)[^bb2, ^bb1] <{control = 2037 : i32, sizes = array<i32: 1, 0>, syntax = "guard(not %)"}> : (!sass.pred, !sass.reg) -> ()
  ^bb1:  // pred: ^bb0
    %20 = "sass.LDG_0x1981"(%18, %19, %16#0, %16#1) <{control = 178 : i32, defs = array<i32: 261>, mods = ["E"], syntax = "[(%, %)<64>] with(%, %)"}> : (!sass.reg, !sass.reg, !sass.ureg, !sass.ureg) -> !sass.reg
    "sass.fallthrough"(%20)[^bb2] <{control = -1 : i32, sizes = array<i32: 1>}> : (!sass.reg) -> ()
  ^bb2(%21: !sass.reg):  // 2 preds: ^bb0, ^bb1
    "sass.STG_0x1986"(%18, %19, %21, %16#0, %16#1) <{control = 67569 : i32, mods = ["E"], syntax = "[(%, %)<64>], % with(%, %)"}> : (!sass.reg, !sass.reg, !sass.reg, !sass.ureg, !sass.ureg) -> ()
    "sass.exit"() <{control = 2037 : i32}> : () -> ()
  ^bb3:  // pred: ^bb3
    "sass.BRA_0x947"()[^bb3] <{control = 2016 : i32, sizes = array<i32: 0>}> : () -> ()
  ^bb4:  // no predecessors
    "sass.NOP_0x918"() <{control = 2016 : i32}> : () -> ()
    "sass.NOP_0x918"() <{control = 2016 : i32}> : () -> ()
    "sass.NOP_0x918"() <{control = 2016 : i32}> : () -> ()
    "sass.NOP_0x918"() <{control = 2016 : i32}> : () -> ()
    "sass.NOP_0x918"() <{control = 2016 : i32}> : () -> ()
    "sass.NOP_0x918"() <{control = 2016 : i32}> : () -> ()
    "sass.NOP_0x918"() <{control = 2016 : i32}> : () -> ()
    "sass.NOP_0x918"() <{control = 2016 : i32}> : () -> ()
    "sass.NOP_0x918"() <{control = 2016 : i32}> : () -> ()
    "sass.NOP_0x918"() <{control = 2016 : i32}> : () -> ()
    "sass.NOP_0x918"() <{control = 2016 : i32}> : () -> ()
    "sass.NOP_0x918"() <{control = 2016 : i32}> : () -> ()
    "sass.NOP_0x918"() <{control = 2016 : i32}> : () -> ()
    "sass.unreachable"() <{control = -1 : i32}> : () -> ()
  }) : () -> ()
  "sass.func"() <{reference = "827b01ff000a00000008000000e20f00b97a060000820000000a000000e20f0005780400000000000050010000cc0f00827b00ff008400000008000000240e000c780000010000007062f00300da1f0047892400000000000000800300ea0f00827b00ff008400000008000000220e00827c04003f0000000000000800ca0f0090780404010000003fe0ff0f00cc0f000c7c0000040000007032f00b00e21f0092790000000000000020000000ec0f00ab790000000000000000000000c00f00ab750000000000000000000000ec0f008f7900ff000000000000000200e20f004789e400fcffffffffff830300ea0f0005780600000000000050010000e20f00827b02ff00860000000a0000002a0e001072040406000000ffe1f10700ca0f002478050701000000050e0e0000ca0f008679000204000000061b100c00e21f004d790000000000000000800300ea0f004779fc00fcffffffffff830300c00f0018790000000000000000000000c00f0018790000000000000000000000c00f0018790000000000000000000000c00f0018790000000000000000000000c00f0018790000000000000000000000c00f0018790000000000000000000000c00f0018790000000000000000000000c00f0018790000000000000000000000c00f0018790000000000000000000000c00f0018790000000000000000000000c00f00", sm = "sm_90", sym_name = "infer_kernel", version = 1 : i32}> ({
    %0 = "sass.LDC_0xb82"() <{control = 2033 : i32, defs = array<i32: 257>, syntax = "c[0x0][0x28]"}> : () -> !sass.reg
    %1:2 = "sass.ULDC_0xab9"() <{control = 2033 : i32, defs = array<i32: 131590>, mods = ["64"], syntax = "c[0x0][0x208]"}> : () -> (!sass.ureg, !sass.ureg)
    %2:2 = "sass.CS2R_0x805"() <{control = 2022 : i32, defs = array<i32: 516>, syntax = "SR_CLOCKLO"}> : () -> (!sass.reg, !sass.reg)
    %3 = "sass.LDC_0xb82"() <{control = 1810 : i32, defs = array<i32: 256>, syntax = "c[0x0][0x210]"}> : () -> !sass.reg
    %4 = "sass.ISETP_0x80c"(%3) <{control = 4077 : i32, defs = array<i32: 65792, 65791>, mods = ["GE", "AND"], syntax = "%, 0x1, PT"}> : (!sass.reg) -> !sass.pred
    "sass.BRA_0x947"(%4)[^bb3, ^bb1] <{control = 2037 : i32, sizes = array<i32: 0, 0>, syntax = "guard(not %)"}> : (!sass.pred) -> ()
  ^bb1:  // pred: ^bb0
    %5 = "sass.LDC_0xb82"() <{control = 1809 : i32, defs = array<i32: 256>, syntax = "c[0x0][0x210]"}> : () -> !sass.reg
    %6 = "sass.UMOV_0x1c82"() <{control = 2021 : i32, defs = array<i32: 131332>, syntax = "URZ"}> : () -> !sass.ureg
    "sass.fallthrough"(%6)[^bb2] <{control = -1 : i32, sizes = array<i32: 1>}> : (!sass.ureg) -> ()
  ^bb2(%7: !sass.ureg):  // 2 preds: ^bb1, ^bb2
    %8 = "sass.UIADD3_0x1890"(%7) <{control = 2022 : i32, defs = array<i32: 131332>, syntax = "%, 0x1, URZ"}> : (!sass.ureg) -> !sass.ureg
    %9 = "sass.ISETP_0x1c0c"(%5, %8) <{control = 4081 : i32, defs = array<i32: 65792, 65791>, mods = ["LE", "AND"], syntax = "%, %, PT"}> : (!sass.reg, !sass.ureg) -> !sass.pred
    "sass.MEMBAR_0x992"() <{control = 2038 : i32, mods = ["SC", "GPU"]}> : () -> ()
    "sass.ERRBAR_0x9ab"() <{control = 2016 : i32}> : () -> ()
    "sass.CGAERRBAR_0x5ab"() <{control = 2038 : i32}> : () -> ()
    "sass.CCTL_0x98f"() <{control = 2033 : i32, mods = ["IVALL"]}> : () -> ()
    "sass.BRA_0x947"(%9, %8)[^bb2, ^bb3] <{control = 2037 : i32, sizes = array<i32: 1, 0>, syntax = "guard(not %)"}> : (!sass.pred, !sass.ureg) -> ()
  ^bb3:  // 2 preds: ^bb0, ^bb2
    %10:2 = "sass.CS2R_0x805"() <{control = 2033 : i32, defs = array<i32: 518>, syntax = "SR_CLOCKLO"}> : () -> (!sass.reg, !sass.reg)
    %11:2 = "sass.LDC_0xb82"() <{control = 1813 : i32, defs = array<i32: 514>, mods = ["64"], syntax = "c[0x0][0x218]"}> : () -> (!sass.reg, !sass.reg)
    %12:2 = "sass.IADD3_0x210"(%2#0, %10#0) <{control = 2021 : i32, defs = array<i32: 260, 65792>, syntax = "-%, %, RZ"}> : (!sass.reg, !sass.reg) -> (!sass.reg, !sass.pred)
    %13 = "sass.IMAD_0x824"(%10#1, %2#1, %12#1) <{control = 2021 : i32, defs = array<i32: 261>, mods = ["X"], syntax = "%, 0x1, inv %, %"}> : (!sass.reg, !sass.reg, !sass.pred) -> !sass.reg
    "sass.STG_0x1986"(%1#0, %1#1, %11#0, %11#1, %12#0, %13) <{control = 4081 : i32, mods = ["E", "64"], syntax = "desc[(%, %)][(%, %)<64>], (%, %)"}> : (!sass.ureg, !sass.ureg, !sass.reg, !sass.reg, !sass.reg, !sass.reg) -> ()
    "sass.exit"() <{control = 2037 : i32}> : () -> ()
  ^bb4:  // pred: ^bb4
    "sass.BRA_0x947"()[^bb4] <{control = 2016 : i32, sizes = array<i32: 0>}> : () -> ()
  ^bb5:  // no predecessors
    "sass.NOP_0x918"() <{control = 2016 : i32}> : () -> ()
    "sass.NOP_0x918"() <{control = 2016 : i32}> : () -> ()
    "sass.NOP_0x918"() <{control = 2016 : i32}> : () -> ()
    "sass.NOP_0x918"() <{control = 2016 : i32}> : () -> ()
    "sass.NOP_0x918"() <{control = 2016 : i32}> : () -> ()
    "sass.NOP_0x918"() <{control = 2016 : i32}> : () -> ()
    "sass.NOP_0x918"() <{control = 2016 : i32}> : () -> ()
    "sass.NOP_0x918"() <{control = 2016 : i32}> : () -> ()
    "sass.NOP_0x918"() <{control = 2016 : i32}> : () -> ()
    "sass.NOP_0x918"() <{control = 2016 : i32}> : () -> ()
    "sass.unreachable"() <{control = -1 : i32}> : () -> ()
  }) : () -> ()
}) : () -> ()

