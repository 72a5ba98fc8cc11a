"""One Bayesian network in each format: rain and sun are the parents of wet."""

BIF = """network "a lawn" { // three nodes
  property url = http://example.org/{lawn} ;
}
variable rain { type discrete [ 2 ] { no, yes }; property "position = (1; 2)" ; }
variable sun { type discrete [ 3 ] { low, mid, high }; }
variable wet { type discrete [ 2 ] { dry, damp }; }
probability ( wet | sun, rain ) {
  (low, no) 0.1, 0.9;
  (mid, no) 0.3, 0.7;
  (high, no) 0.5, 0.5;
  (low, yes) 0.2, 0.8;
  (mid, yes) 0.4, 0.6;
  (high, yes) 1, 0;
}
probability ( rain ) { table 0.75, 0.25; }
probability ( sun ) { table 0.125, 0.375, 0.5; }
"""
NET = """net { node_size = (80 40); HR_Desc = "node x { 100% \\"sure\\"; }"; }
node rain { label = "states = (a b);"; states = ("no" "yes"); }
discrete node sun { states = ("low" "mid" "high"); position = (1 2); }
node wet { states = ("dry" "damp"); }
potential (wet | sun rain) {
  data = (((0.1 0.9)  % sun=low rain=no
           (0.2 0.8)) ((0.3 0.7) (0.4 0.6)) ((0.5 0.5) (1 0)));
  experience = ((1 1) (1 1) (1 1));
}
potential (rain) { data = (0.75 0.25); }
potential (sun |) { data = (0.125 0.375 0.5); }
"""
XMLBIF = """<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE BIF [ <!ELEMENT BIF ( NETWORK )*> <!ATTLIST VARIABLE TYPE (nature|decision|utility) "nature"> ]>
<BIF VERSION="0.3"><NETWORK>
<VARIABLE TYPE="nature"><NAME>rain</NAME><OUTCOME>no</OUTCOME><OUTCOME>yes</OUTCOME><PROPERTY/></VARIABLE>
<VARIABLE><NAME> sun </NAME><OUTCOME>low</OUTCOME><OUTCOME>mid</OUTCOME><OUTCOME>high</OUTCOME></VARIABLE>
<VARIABLE><NAME>wet</NAME><OUTCOME>dry</OUTCOME><OUTCOME>damp</OUTCOME></VARIABLE>
<DEFINITION><FOR>wet</FOR><GIVEN>sun</GIVEN><GIVEN>rain</GIVEN>
<TABLE>0.1 0.9 <!-- 1 2 --> 0.2 0.8 0.3 0.7 0.4 0.6 0.5 0.5 1 0</TABLE></DEFINITION>
<DEFINITION><FOR>rain</FOR><TABLE>0.75 0.25</TABLE></DEFINITION>
<DEFINITION><FOR>sun</FOR><TABLE>0.125 0.375 0.5</TABLE></DEFINITION>
</NETWORK></BIF>
"""
XDSL = """<?xml version="1.0" encoding="UTF-8"?>
<smile version="1.0" id="lawn"><nodes>
<cpt id="rain"><state id="no"/><state id="yes"/><probabilities>0.75 0.25</probabilities></cpt>
<cpt id="sun"><state id="low"/><state id="mid"/><state id="high"/><probabilities>0.125 0.375 0.5</probabilities></cpt>
<cpt id="wet"><state id="dry"/><state id="damp"/><parents>sun rain</parents><probabilities>0.1 0.9 0.2 0.8
0.3 0.7 0.4 0.6 0.5 0.5 1 0</probabilities></cpt>
</nodes></smile>
"""
GATES = XDSL.replace(
    "</nodes>",
    """<deterministic id="mow"><state id="a"/><state id="b"/><parents>rain sun</parents>
<resultingstates>a a b b a b</resultingstates></deterministic>
<noisymax id="weeds"><state id="many"/><state id="few"/><state id="none"/><parents>sun rain</parents>
<strengths>1 2 0 1 0</strengths><parameters>0.2 0.3 0.5 0.1 0.1 0.8 0 0 1 0.6 0.3 0.1 0 0 1 1e-30 0.25 0.75</parameters>
</noisymax></nodes>""",
)
FILES = {"bif": BIF, "net": NET, "xmlbif": XMLBIF, "xdsl": XDSL, "gates.xdsl": GATES}
