"""No row of a table is lost without a word, and no column that changes the problem is dropped."""

import numpy as np
import pytest

import amos_py as amos
from amos_py.cli import main
from amos_py.ir import ACCUMULATORS
from amos_py.operators import parse_workload, read_suite
from amos_py.reference._reference import reference
from amos_py.tasks._workloads import Workload, expand

SMALL, LARGE = "dense:m=2,n=3,k=4", "dense:m=5,n=6,k=7"
CONV = "conv2d:n=2,c=4,h=9,w=8,k=6,r=3,s=3"
TOPOLOGY = "Layer name,IFMAP Height,IFMAP Width,Filter Height,Filter Width,Channels,Num Filter,Strides,"


@pytest.fixture
def table(tmp_path):
    def table(text):
        (tmp_path / "table.csv").write_text(text)
        return tmp_path / "table.csv"

    return table


def listed(listing):
    """Each workload, followed by those of its types that are not the default."""
    return [
        " ".join(
            filter(
                None,
                (each["workload"], each["dtype"].replace("fp16", ""), each["accumulate"], each["out_dtype"]),
            )
        )
        for each in listing["workloads"]
    ]


def skipped(listing):
    return [row for each in listing["skipped"] for row in each["layers"]]


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ('m,n,k,name\n2,3,4,"a\n# b"\n5,6,7,c', []),
        ('name,m,n,k\n"a\n\n#b",2,3,4\n# an "open mark\nc,5,6,7', []),
        ('m,n,k,name\n2,3,4,a 5" disk\n5,6,7,"c" ', []),
        ('m,n,k,name\n2,3,4,"\n8,8,8,"\n5,6,7,c', ["row 3"]),
        ("name,m,n,k\n#1 qkv,2,3,4\n#ffn,5,6,7\n# old,8,8,8\n#a remark", ["row 4"]),
        ('name,m,n,k,remark\n#1,2,3,4,"a\nb"\nc,5,6,7,d', []),
        ("name,m,n,k\n#N/A,2,3,4\n#REF!,5,6,7", []),
        ("name,m,n,k,source\nEncoder,,,,a paper\na,2,3,4,\nb,5,6,7,", ["row 2"]),
        ("m,n,k\n2,3,4\n#8,8,8\n5,6,7", ["row 3"]),
        ("#,m,n,k\n#1,2,3,4\n2,5,6,7", []),
        (f'#,workload\n1,"{SMALL}"\n2,"{LARGE}"', []),
        ("# m,n,k\n2,3,4\n5,6,7", []),
        ("# k,n,m\nm,n,k\n2,3,4\n5,6,7", []),
        (f"# group,workload,dtype\n{SMALL}\n{LARGE}", []),
        ("name,m,n,k,reduction\nsum,2,3,4,sum\nb,5,6,7,total", []),
        ("op,m,n,k\nsum,2,3,4\nmax,5,6,7\nSum,7,9,11\nsum,,,", ["row 4", "row 5"]),
        ("m,n,k,remark\n2,3,4\n5,6,7\n7,9,11,Total", ["row 4"]),
        ("Run: batch=1\n8,8,8\nm,n,k\n2,3,4\nDecoder,,\n5,6,7", ["row 1", "row 2", "row 5"]),
        ("m,n,k\n2,3,4\nM,N,K\nk,m,n,ms\n7,5,6,0.1", []),
        ('"Layer\nname",m,n,k\na,2,3,4\nb,5,6,7', []),
        ("name,m,n,k\n```a,2,3,4\nb,5,6,7\n```", []),
        ("name,m,n,k\n#a,8,8,\nb,2,3,4\nResNet 50 v1.5 224 x 224,\nc,5,6,7", ["row 2", "row 4"]),
        ('m,n,k,"name\n2,3,4,a\n5,6,7,b"', []),
        ("M (rows),N (columns),K,K (padded),B (GB/s)\n2,3,4,16,900\n5,6,7,16,800", []),
        ("| m | n | k |\n|---|--:|---|\n| 2 | 3 | 4 |\n| 5 | 6 | 7 |", []),
    ],
)
def test_each_row_is_read_or_named(table, text, rows):
    listing = amos.workloads(table(text))
    assert (listed(listing), sorted(skipped(listing))) == ([SMALL, LARGE], rows)


def test_the_title_of_a_list_is_named(table):
    assert amos.workloads(table(f"matmul 64\n{SMALL}"))["notes"] == ["Took row 1 as a title: 'matmul 64'."]


@pytest.mark.parametrize(
    ("headings", "cells", "expected"),
    [
        ("dtype", "torch.bfloat16", f"{SMALL} bf16"),
        ("Type", "torch.float8_e4m3fn", f"{SMALL} fp8"),
        ("precision", "CUDA_R_16BF", f"{SMALL} bf16"),
        ("precision", "D", f"{SMALL} fp64"),
        ("a_type,b_type,c_type,d_type,compute_type", "i8_r,i8_r,i32_r,i8_r,i32_r", f"{SMALL} int8 int8"),
        ("dtype,computeType", "float,CUBLAS_COMPUTE_32F_FAST_TF32", f"{SMALL} tf32"),
        ("dtype,accum", "half,f16", f"{SMALL} fp16"),
        ("out_dtype", "float32", f"{SMALL} fp32"),
        ("batchCount", "6", "batch_matmul:b=6,m=2,n=3,k=4"),
        ("B", "6", "batch_matmul:b=6,m=2,n=3,k=4"),
        ("A,B", "bf16:column,bf16:row", f"{SMALL},layout=tn bf16"),
        ("transA,transB", "N,N", f"{SMALL},layout=nn"),
        ("a_t,b_t", "True,false", f"{SMALL},layout=tn"),
        ("opA,opB,order", "CUBLAS_OP_T,CUBLAS_OP_N,ColMajor", "dense:m=3,n=2,k=4"),
        ("transA,transB,lda,ldb,ldc", "T,N,4,4,2", "dense:m=3,n=2,k=4"),
        ("activation,bias", "ReLU,TRUE", f"{SMALL},epilogue=bias+relu"),
        ("activation", "Tanh", f"{SMALL},epilogue=tanh"),
        ("act", "gelu_pytorch_tanh", f"{SMALL},epilogue=gelu_tanh"),
        ("bias,relu6,sigmoid", "1,1,0", f"{SMALL},epilogue=bias+relu6"),
        ("L", "6", "batch_matmul:b=6,m=2,n=3,k=4"),
        ("heads,L", "8,6", SMALL),
        ("Atype,Btype", "R_16BF,R_16BF", f"{SMALL} bf16"),
        ("dtype,bits", "Char,8", f"{SMALL} int8"),
        ("out_fp32,fp32_accum", "True,True", f"{SMALL} fp32"),
        ("out_fp32,fp32_accum", "False,False", f"{SMALL} fp16"),
        ("a_row_major,b_col_major", "0,0", f"{SMALL},layout=tn"),
        ("alpha,beta,bias", "0.5,1,0", f"{SMALL},epilogue=scale+residual"),
        ("dtype_in,dtype_out", "BF-16,<class 'numpy.float32'>", f"{SMALL} bf16 fp32"),
        ("element_a,element_b,element_c", "kBFloat16,torch.cuda.BFloat16Tensor,f32", f"{SMALL} bf16 fp32"),
        ("x_dtype,w_dtype,y_dtype", "FP8 (E4M3),fp8,bf16", f"{SMALL} fp8 bf16"),
        ("routine", "cublasDgemmStridedBatched", f"{SMALL} fp64"),
        ("is_bf16,use_fp8", "True,False", f"{SMALL} bf16"),
        ("dtype,allow_tf32", "torch.float32,True", f"{SMALL} tf32"),
        ("dtype,allow_tf32", "torch.float16,True", SMALL),
        ("lhs_transposed,rhs_transposed", "True,False", f"{SMALL},layout=tn"),
        ("A^T,transB?", "1,rocblas_operation_transpose", f"{SMALL},layout=tt"),
        ("a_major,b_major", "m,k", f"{SMALL},layout=tt"),
        ("a_order,b_order", "row,row", f"{SMALL},layout=nn"),
        ("Batch #,Bias?", "6,yes", "batch_matmul:b=6,m=2,n=3,k=4,epilogue=bias"),
        ("scaleA,scaleB,nonlinearity", "2,0,GELU", f"{SMALL},epilogue=scale+gelu"),
        ("precision,residual,activation,fp16,order", "0.001,1e-7,4096,1.25,1", SMALL),
        ("batch_stride,GROUP_M,group_size,bias_type,note", "8,8,128,f32_r,half", SMALL),
        ("dtype,mode,baseline_dtype", "bf16,bf16,fp32", f"{SMALL} bf16"),
        ("GFLOPs,type,patch,batch time,dtpye,kernel count", "983,attention,16,3,none,2", SMALL),
    ],
)
def test_the_columns_of_a_product(table, headings, cells, expected):
    assert listed(amos.workloads(table(f"m,n,k,{headings}\n2,3,4,{cells}"))) == [expected]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('m,n,k,name\n2,3,4,"a\n5,6,7,b\n', "row 2: a cell opens a quotation mark"),
        ('m,n,k,name\n2,3,4,"a\n5,6,7,b\n8,8,8,"c"\n', "row 2: a cell opens a quotation mark"),
        ("name,m,n,k\na,2,3,4\nb;5;6;7", "row 3: its m is empty"),
        (f"dens:64x64x64\n{SMALL}", "row 1: unknown operator 'dens'"),
        ("m,n,k,dtpye\n2,3,4,bf16", "'dtpye'; did you mean dtype"),
        ("m,n,k,format\n2,3,4,bf16", "'format'; did you mean dtype"),
        ("m,n,k,dtype,out_dtpye\n2,3,4,bf16,fp32", "'out_dtpye'; did you mean out_dtype"),
        ("m,n,k,btach\n2,3,4,8", "'btach'; did you mean batch"),
        ("m,n,k,tranA\n2,3,4,T", "'tranA'; did you mean trans_a"),
        ("m,n,k,fused_bias\n2,3,4,yes", "'fused_bias'; did you mean bias"),
        ("m,n,k,precision\n2,3,4,mixed", "row 2: unknown precision 'mixed'"),
        ("m,n,k,dtype\n2,3,4,torch.float8_e8m0fnu", "row 2: dtype is 'torch.float8_e8m0fnu'"),
        ("m,n,k,dtype\n2,3,4,u16", "row 2: dtype is 'u16', which is none of our types (?!.*uint16)"),
        ("m,n,k,dtype,weight_dtype\n2,3,4,fp16,int4", "row 2: its operands have two types"),
        ("m,n,k,dtype,precision\n2,3,4,fp16,bf16", "'dtype' and 'precision' disagree"),
        ("m,n,k,layout,transA\n2,3,4,nn,T", "disagree on whether A is transposed"),
        ("m,n,k,out_dtype\n2,3,4,int8", "row 2: fp16 cannot come out as 'int8'"),
        ("m,n,k,activation\n2,3,4,mish", "row 2: activation is 'mish'"),
        ("m,n,k,bits\n2,3,4,8", "row 2: it has 8 bits, but fp16 has 16"),
        ("m,n,k\n#DIV/0!,3,4\n5,6,7", "row 2: m is '#DIV/0!'"),
        ("m,n,k\n#N/A,#N/A,#N/A\n5,6,7", "row 2: m is '#N/A'"),
        (f"{SMALL}\n#REF!", "row 2: unknown operator '#ref!'"),
        ("name,m,n,k,reduction\na,NaN,3,4,sum\nb,5,6,7,max", "row 2: m is 'NaN'"),
        ("id,m,n,k\n#a,2,3,4", "row 2 was skipped, since it starts with #"),
        ("n,h,w,c,k,r,s,pd\n2,9,8,4,6,3,3,1", "row 2: its pad_d is 1, but it has no axis d"),
        ("w,c,k,s,stride_h\n8,4,6,3,2", "row 2: its stride_h is 2, but it has no axis h"),
        ("m,n,k,act\n2,3,4,leaky_relu", "row 2: act is 'leaky_relu'"),
        ("m,n,k,fusion\n2,3,4,relu_bias", "row 2: fusion is 'relu_bias'"),
        ("m,n,k,dtype,ret\n2,3,4,bf16,fp32", "'ret'; did you mean out_dtype"),
        ("m,n,k,dtype,out_dtype,quant\n2,3,4,bf16,bf16,int4", "'quant'; did you mean b_dtype"),
        ("m,n,k,dtype,acc_dtpye\n2,3,4,fp16,fp16", "'acc_dtpye'; did you mean accumulate"),
        ("m,n,k,dtype,use_fp8\n2,3,4,bf16,1", "row 2: its operands have two types"),
        ("m,n,k,Precision (bits)\n2,3,4,8", "row 2: unknown Precision '8'"),
        ("n,h,w,c,k,r,s,padding_mode\n2,9,8,4,6,3,3,reflect", "row 2: its padding_mode is 'reflect'"),
        ("OperationKind,n,h,w,c,k,r,s,conv_mode\nconv2d,2,9,8,4,6,3,3,conv", "its conv_mode is 'conv'"),
        ("OperationKind,m,n,k,A,runtime_input_datatype_a\ngemm,2,3,4,f8:row,e3m2", "is 'e3m2'"),
        ("m,n,k,groups\n2,3,4,8", "row 2: its groups"),
        ("m,n,k,transA,transB,lda\n9,3,4,N,N,4", "too small for column-major"),
        (f'workload,bias\n"{SMALL}",1', "gives a bias that its workload does not have"),
        (f'workload,batch\n"{SMALL}",8', "gives a batch that its workload does not have"),
        ("n,h,w,c,k,r,s,strdie\n2,9,8,4,6,3,3,2", "'strdie'; did you mean stride"),
        ("n,h,w,c,k,r,s,p,q\n2,9,8,4,6,3,3,9,8", "its output size p is 9, but its other columns give 7"),
        ("n,h,w,k,r,s\n2,9,8,6,3,3", "row 1: the header lacks c"),
        ("GemmTunableOp_c10::complex<float>_NN,nn_2_3_4", "row 1: dtype is 'c10::complex<float>'"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(table, text, message):
    with pytest.raises(amos.InputError, match=message):
        amos.workloads(table(text))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("N,H,W,C,K,R,S,pad_h,pad_w,u,v\n2,9,8,4,6,3,3,1,0,2,1", f"{CONV},stride=2x1,pad=1x0"),
        ("w,h,c,n,k,filter_w,filter_h,wstride,hstride\n8,9,4,2,6,3,3,1,2", f"{CONV},stride=2x1"),
        (
            'batch,in_channels,out_channels,height,width,kernel_size,padding,groups,bias\n2,4,6,9,8,"(3, 3)",1,2,True',
            f"{CONV},pad=1,groups=2,epilogue=bias",
        ),
        ("n,h,w,c,k,kernel,stride,pad\n2,9,8,4,6,3x3,2,same", f"{CONV},stride=2,pad=1x0,extra_pad=0x1"),
        ("n,h,w,c,k,r,s,dilation,layout\n2,9,8,4,6,3,3,2,NCHW", f"{CONV},dilation=2,layout=nchw"),
        ("n,h,w,c,k,r,s,g\n2,9,8,4,4,3,3,4", "depthwise_conv2d:n=2,c=4,h=9,w=8,r=3,s=3"),
        ("n,h,w,c,k,r,s,transposed\n2,9,8,4,6,3,3,1", CONV.replace(":", "_transpose:")),
        ("N,Cin,Cout,H,W,K,S,P\n2,4,6,9,8,3,2,1", f"{CONV},stride=2,pad=1"),
        ("N,C,K,H,W,kernel,S\n2,4,6,9,8,3,3", f"{CONV},stride=3"),
        (
            "W (width),H (height),C,N (batch size),K,S,R,Horizontal Stride,Vertical Stride\n8,9,4,2,6,3,3,1,2",
            f"{CONV},stride=2x1",
        ),
        ("n,h,w,c,k,r,s,channels_last\n2,9,8,4,6,3,3,False", f"{CONV},layout=nchw"),
        ("n,h,w,c,k,r,s,memory_format\n2,9,8,4,6,3,3,torch.contiguous_format", f"{CONV},layout=nchw"),
        ("n,h,w,c,k,r,s,type\n2,9,8,4,6,3,3,conv\n2,7,6,6,6,2,2,maxpool", CONV),
        (f"{TOPOLOGY}Type\na,9,8,3,3,4,4,1,DW", "depthwise_conv2d:n=1,c=4,h=9,w=8,r=3,s=3"),
        ("n,h,w,c,k,r,s,str,pad_d,stride_d\n2,9,8,4,6,3,3,2,0,1", f"{CONV},stride=2"),
        ("w,c,k,s\n8,4,6,3", "conv1d:n=1,c=4,w=8,k=6,s=3"),
        ("d,h,w,c,k,t,r,s\n5,9,8,4,6,2,3,3", "conv3d:n=1,c=4,d=5,h=9,w=8,k=6,t=2,r=3,s=3"),
        (
            "d,h,w,c,k,t,r,s,type\n5,9,8,4,6,2,3,3,ConvTranspose3d",
            "conv3d_transpose:n=1,c=4,d=5,h=9,w=8,k=6,t=2,r=3,s=3",
        ),
        (
            "d,h,w,c,k,t,r,s,stride,direction\n5,9,8,4,6,2,3,3,2,dgrad",
            "conv3d_transpose:n=1,c=6,d=2,h=4,w=3,k=4,t=2,r=3,s=3,stride=2,output_pad=1x0x1",
        ),
        (f"{TOPOLOGY}Batch Size,Padding,\nA net,\na,9,8,3,3,4,6,1,2,1,#dw", f"{CONV},pad=1"),
        (
            TOPOLOGY.replace("IFMAP Height", "IFMAP Width") + "\na,9,8,3,3,4,6,2,2",
            f"{CONV},stride=2".replace("n=2", "n=1"),
        ),
        (
            TOPOLOGY.replace("Strides", "Stride height,Stride width,Batch") + "\na,9,8,3,3,4,6,2,1,2",
            f"{CONV},stride=2x1",
        ),
    ],
)
def test_tables_of_convolutions(table, text, expected):
    assert listed(amos.workloads(table(text))) == [expected]


def test_the_flag_replaces_a_tables_batch_and_says_so(table):
    listing = amos.workloads(table("n,h,w,c,k,r,s\n7,9,8,4,6,3,3"), dim={"batch": 2})
    assert listed(listing) == [CONV] and "replaced" in listing["notes"][0]


def test_the_cutlass_profiler(table):
    start, end = "Problem,Provider,OperationKind,Operation,", ",alpha,beta,accum,cta_m,stages,Runtime,GFLOPs"
    text = f"""       Arguments: --m=2 --n=3
CSV Results:

{start}gemm_kind,m,n,k,A,B,C,D,batch_count{end}
1,CUTLASS,gemm,first,universal,2,3,4,f16:row,f16:column,void:row,f32:row,1,1,0,f32,128,3,0.1,9.5
1,CUTLASS,gemm,second,universal,2,3,4,s8:column,s8:column,s32:column,s32:column,5,1,1,s32,128,3,0.1,9.5
1,CUTLASS,gemm,third,universal,2,3,4,f32:row,f32:row,f32:row,f32:row,1,1,0,f32,128,3,0.1,9.5
1,CUTLASS,gemm,fourth,universal,2,3,4,fe4m3:row,fe5m2:column,f16:row,f16:row,1,1,0,f32,128,3,0.1,9.5
1,CUTLASS,spgemm,fifth,sparse,2,3,4,f16:row,f16:column,f16:row,f16:row,1,1,0,f32,128,3,0.1,9.5
{start}conv_kind,n,h,w,c,k,r,s,p,q,g,pad_h,pad_w,stride_h,stride_w,Activation,Filter,Output{end}
1,CUTLASS,conv2d,sixth,fprop,2,9,8,4,6,3,3,9,8,1,1,1,1,1,f16:nhwc,f16:nhwc,f16:nhwc,1,0,f16,128,3,0.1,9.5
1,CUTLASS,conv2d,seventh,dgrad,2,9,8,4,6,3,3,5,4,1,1,1,2,2,f16:nhwc,f16:nhwc,f16:nhwc,1,0,f32,128,3,0.1,9.5
1,CUTLASS,conv2d,eighth,wgrad,2,9,8,4,6,3,3,9,8,1,1,1,1,1,f16:nhwc,f16:nhwc,f16:nhwc,1,0,f32,128,3,0.1,9.5
"""
    listing = amos.workloads(table(text))
    assert listed(listing) == [
        f"{SMALL} fp32",
        "batch_matmul:b=5,m=3,n=2,k=4,layout=nn,epilogue=residual int8",
        f"{SMALL},layout=nn tf32",
        f"{CONV},pad=1 fp16",
        "conv2d_transpose:n=2,c=6,h=5,w=4,k=4,r=3,s=3,stride=2,pad=1,output_pad=0x1",
    ]
    assert parse_workload(listed(listing)[-1]).output.shape == (2, 9, 8, 4)
    assert skipped(listing) == ["row 8", "row 9", "row 13"] and listing["workloads"][0]["layers"] == ["first"]


def test_the_results_of_tunableop(table):
    text = """Validator,PT_VERSION,2.9.0
GemmTunableOp_Half_TN,tn_3_2_4_ld_4_4_3,Default,0.01
GemmAndBiasTunableOp_BFloat16_TN,tn_3_2_4_ld_4_12_3,Gemm_Hipblaslt_7,0.01
GemmStridedBatchedTunableOp_float_NN,nn_3_2_4_B_5_ld_3_4_3
GemmTunableOp_double_NT,nt_3_2_4,Default,0.01
ScaledGemmTunableOp_Float8_e4m3fn_Float8_e4m3fn_BFloat16_TN,tn_3_2_4_ld_4_4_3_rw_1_bias_BFloat16,Default,0.01
ScaledGemmTunableOp_Float8_e4m3fn_Float8_e4m3fn_Half_TN,tn_3_2_4_ld_4_4_3_rw_0_bias_None,Default,0.01
ScaledGemmTunableOp_Float8_e5m2_Float8_e4m3fn_Half_TN,tn_3_2_4_ld_4_4_3_rw_0_bias_None,Default,0.01
"""
    listing = amos.workloads(table(text))
    assert listed(listing) == [
        SMALL,
        f"{SMALL},epilogue=bias bf16",
        "batch_matmul:b=5,m=2,n=3,k=4,layout=nn tf32",
        f"{SMALL},layout=tn fp64",
        f"{SMALL},epilogue=scale+bias fp8 bf16",
        f"{SMALL},epilogue=scale fp8",
    ]
    assert skipped(listing) == ["row 8"] and any("padded" in note for note in listing["notes"])


@pytest.mark.parametrize("letters", ["nn", "nt", "tn", "tt"])
def test_a_column_major_call_computes_the_same_from_the_same_memory(table, letters):
    (name,) = listed(amos.workloads(table(f"GemmTunableOp_Half_{letters.upper()},{letters}_2_3_4")))
    ours, rng = parse_workload(name, "fp64"), np.random.default_rng(0)
    a, b = rng.normal(size=(2, 4)), rng.normal(size=(4, 3))
    memory = [
        (each.T if letter == "t" else each).ravel("F") for each, letter in zip((a, b), letters, strict=True)
    ]
    inputs = [each.reshape(tensor.shape) for each, tensor in zip(memory[::-1], ours.inputs, strict=True)]
    np.testing.assert_allclose(reference(ours, inputs)[0], (a @ b).ravel("F"))


def test_a_rows_types_reach_the_commands(table, capsys):
    path = table("m,n,k,out_dtype\n2,3,4,fp32\n2,3,4,fp16\n2,3,4,")
    assert [(each.out_dtype, each.count) for each in expand(Workload(path))] == [("fp32", 1), (None, 2)]
    assert [each.out_dtype for each in expand(Workload(path, out_dtype="bf16"))] == ["fp32", None, "bf16"]
    assert [case.out_dtype for case in read_suite(path)] == ["fp32", None, None]
    assert main(["workloads", str(path)]) == 0 and "out_dtype=fp32" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("cell", "dtype"),
    [*((name, name) for name in ACCUMULATORS), ("CUDA_R_8F_E5M2", "e5m2"), ("CUDA_R_8U", "uint8")],
)
def test_a_table_may_name_every_type_that_the_flag_takes(tmp_path, cell, dtype):
    (tmp_path / "suite.csv").write_text(f'workload,dtype\n"dense:m=8,n=8,k=128",{cell}\n')
    (listed,) = amos.workloads(tmp_path / "suite.csv")["workloads"]
    assert listed["dtype"] == dtype
