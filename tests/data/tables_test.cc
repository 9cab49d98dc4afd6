#include "data/labels.h"
#include "tests/data/support.h"

namespace tflq::data_io {
namespace {

std::string Utf16(std::string_view ascii) {
  std::string text = "\xff\xfe";
  for (const char c : ascii) text += {c, 0};
  return text;
}

class Csv : public DataTest {
 protected:
  Csv() { AddInput("x", {1, 3}); }
  absl::StatusOr<Rows> Read(const std::string& text) {
    Put("a.csv", text);
    return Values("a.csv");
  }
};

TEST_F(Csv, SpreadsheetFormsGiveTheCleanResult) {
  for (const std::string& text : std::vector<std::string>{
           "1.5,-2,3\n4,5,0.25\n", "\357\273\2771.5,-2,3\r\n4,5,0.25", "1.5,-2,3\r4,5,0.25\r",
           "1,5;-2;3\n4;5;0,25\n", "1.5;-2;3\n4;5;0.25\n", "sep=;\na;b;c\n1,5;-2;3\n4;5;2,5E-01\n",
           "Sensor export, 2024\n\nA,B,C\n1.5,-2,3\n,,\n\n4,5,0.25\n,,\n",
           "\"1,5\",\"-2\",\"3\"\n\"4\",\"5\",\"0,25\"\n",
           "\"two\nlines\",b,c\n 1.5 , \342\210\2222, +3,\n4,5,.25,\n",
           ",0,1,2\n0,1.5,-2,3\n1,4,5,0.25\n", "0,1,2\n1.5,-2,3\n4,5,0.25\n",
           "ID,x,y,z,Label\n7,1.5,-2,3,cat\n8,4,5,0.25,dog\n", ",,,\n,1.5,-2,3\n,4,5,0.25\n",
           "id,a,b,c,Remarks\n1,1.5,-2,3,fine\n2,4,5,0.25,\nTotal,5.5,3,3.25,\n",
           "# a b c\n1.5  -2  3\n4 5 0.25\n", Utf16("a\tb\tc\r\n1.5\t-2\t3\r\n4\t5\t0.25\r\n")}) {
    const absl::StatusOr<Rows> rows = Read(text);
    ASSERT_TRUE(rows.ok()) << text << rows.status();
    EXPECT_EQ(*rows, Rows({{1.5, -2, 3}, {4, 5, 0.25}})) << text;
  }
}

TEST_F(Csv, FaultsAreNamed) {
  EXPECT_TRUE(
      FailsWith(Read("1,2,3\n\n4,x,6\n"), "a.csv, line 3: column 2: 'x' is not a plain number"));
  EXPECT_TRUE(FailsWith(Read("l,2,3\n4,5,6\n"), "line 1: column 1: 'l'"));
  EXPECT_TRUE(FailsWith(Read("1,2,3\n4,,6\n"), "column 2: the cell is empty"));
  EXPECT_TRUE(FailsWith(Read("1,2,3\n4,5,6,7\n"), "line 2: it has 4 values"));
  EXPECT_TRUE(FailsWith(Read("1,2,3,4\n"), "line 1 has 4 values, but input 'x'"));
  EXPECT_TRUE(FailsWith(Read("\"1,234\",2,3\n"), "'1,234' is ambiguous"));
  EXPECT_TRUE(FailsWith(Read("1,5;2,5;1.234\n"), "'1.234' is ambiguous"));
  EXPECT_TRUE(FailsWith(Read("1,2,3\n\"4,5,6\n"), "line 2: a quote is never closed"));
  EXPECT_TRUE(FailsWith(Read("1,2,nan\n"), "is NaN"));
  EXPECT_TRUE(FailsWith(Read("a,b,c\n"), "no row consists of numbers"));
  EXPECT_TRUE(FailsWith(Read(std::string("PK\3\4\0\0\0", 7)), "not a text file"));
}

TEST_F(Csv, RowsSetAFreeExtent) {
  ClearInputs();
  AddInput("x", {1, -1, 2});
  EXPECT_EQ(Must(Read("1,2,,\n3,4,5,6\n")), Rows({{1, 2}, {3, 4, 5, 6}}));
  EXPECT_TRUE(FailsWith(Read("1,2,3\n"), "3 values do not fit"));
}

class Labels : public DataTest {
 protected:
  using List = std::vector<int32_t>;

  Labels() {
    AddInput("x", {1});
    for (const char* name : {"cat/a", "cat/b c", "dog/d"})
      Put(Cat("d/", name, ".npy"), Npy({1}, {0}));
  }
  absl::StatusOr<List> Read(const std::string& content, const std::string& name = "l.csv",
                            int32_t offset = 0) {
    return ReadLabels(Put(name, content), Must(Open("d")).description, {offset});
  }
};

TEST_F(Labels, EveryFormGivesTheSameLabels) {
  for (const std::string& text : std::vector<std::string>{
           "2\n0\n1\n", "2,0,1", "Label\r\n2.0\r\n\r\n0\r\n1", "0,2\n1,0\n2,1\n",
           "id,class\n3,1\n1,2\n2,0\n", "0,0,1\n1,0,0\n0,1,0\n",
           "dog/d.npy 1\ncat/a.npy 2\ncat/b c.npy 0\n",
           "\xef\xbb\xbfMy labels;\n;\nFILE;LABEL\nD.NPY;1\nA.NPY;2\n;\nB C.NPY;0\nextra.npy;5\n",
           "label,score,path\n1,0.5,C:\\s\\dog\\d.npy\n2,1,C:\\s\\cat\\a.npy\n0,2,./cat/b c.npy\n",
           "name,label\nd,1\nb c,0\na,2\n", Utf16("a.npy\t2\r\nb c.npy\t0\r\nd.npy\t1\r\n")}) {
    const absl::StatusOr<List> labels = Read(text);
    ASSERT_TRUE(labels.ok()) << text << labels.status();
    EXPECT_EQ(*labels, List({2, 0, 1})) << text;
  }
  EXPECT_EQ(Must(Read(Npy<int64_t>(DType::kInt64, {3, 1}, {2, 0, 1}), "l.npy")), List({2, 0, 1}));
  EXPECT_EQ(Must(Read(Npy({3, 3}, {0, 0, 1, 1, 0, 0, 0, 1, 0}), "l.npy", 1)), List({3, 1, 2}));
}

TEST_F(Labels, ClassFoldersAndNames) {
  EXPECT_EQ(Must(ReadLabels("", Must(Open("d")).description)), List({0, 0, 1}));
  EXPECT_EQ(Must(Read("background\nDog\nbird\nCat\n")), List({3, 3, 1}));
  EXPECT_EQ(Must(Read("file,class\na.npy,DOG\nb c.npy,cat\nd.npy,dog\n")), List({1, 0, 1}));
  Put("n/10/a.npy", Npy({1}, {0}));
  Put("n/9/a.npy", Npy({1}, {0}));
  const DataDescription numbered = Must(Open("n")).description;
  EXPECT_EQ(Must(ReadLabels("", numbered)), List({9, 10}));
  EXPECT_TRUE(FailsWith(ReadLabels(Put("l.csv", "a.npy,1\n"), numbered), "name its folder too"));
  EXPECT_TRUE(
      FailsWith(ReadLabels(Put("l.csv", "9/a.npy,1\n"), numbered), "no label for 10/a.npy"));
}

TEST_F(Labels, FilesThatShareANameAreToldApartByTheirFolders) {
  for (const char* folder : {"1", "11", "a/1"}) Put(Cat("takes/", folder, "/0.npy"), Npy({1}, {0}));
  const DataDescription takes = Must(Open("takes")).description;
  for (const char* text : {"a/1/0.npy,7\n11/0.npy,6\n1/0.npy,5\n", "A/1/0,7\n1/0,5\n11/0,6\n"})
    EXPECT_EQ(Must(ReadLabels(Put("l.csv", text), takes)), List({5, 6, 7})) << text;
  EXPECT_TRUE(FailsWith(ReadLabels(Put("l.csv", "1/0.npy,5\n11/0.npy,6\n"), takes),
                        "may be for 1/0.npy or for a/1/0.npy"));
}

TEST_F(Labels, FollowSkipsAndRowsOfSeveralSamples) {
  Put("d/cat/a.npy", "damaged");
  options_.skip_bad_samples = true;
  EXPECT_EQ(Must(Read("7\n8\n9\n")), List({8, 9}));
  ClearInputs();
  AddInput("x", {1, 2});
  Put("clips.npy", Npy({2, 2, 2}, std::vector<float>(8)));
  EXPECT_EQ(Must(ReadLabels(Put("l.txt", "4\n5\n"), Must(Open("clips.npy")).description)),
            List({4, 4, 5, 5}));
}

TEST_F(Labels, FaultsAreNamed) {
  EXPECT_TRUE(FailsWith(Read("1\n2\n"), "l.csv: it holds 2 labels, and"));
  EXPECT_TRUE(FailsWith(Read("1\n2.5\n3\n"), "line 2: the label 2.5 is not a whole number"));
  EXPECT_TRUE(FailsWith(Read("1\nbird\n3\n"), "no class has that name"));
  EXPECT_TRUE(FailsWith(Read("a.npy,1\nd.npy,1\n"), "no label for cat/b c.npy"));
  EXPECT_TRUE(FailsWith(Read("a.npy,1\na.npy,2\n"), "different labels for cat/a.npy"));
  EXPECT_TRUE(FailsWith(Read("id,label\n0,\n1,1\n2,0\n"), "line 2, column 2: the cell is empty"));
  EXPECT_TRUE(FailsWith(Read("id\n0\n1\n2\n"), "line 2 has no label"));
  EXPECT_TRUE(FailsWith(Read("label\nn/a\n1\n2\n"), "line 2, column 1: 'n/a'"));
  EXPECT_TRUE(
      FailsWith(Read("5,1\n7,1\n9,1\n"), "the columns '1', '2' with " TFLQ_OPTION(label_column)));
  EXPECT_TRUE(FailsWith(Read("0\n1\n2\n", "l.txt", -1), "with the offset -1"));
}

}  // namespace
}  // namespace tflq::data_io
