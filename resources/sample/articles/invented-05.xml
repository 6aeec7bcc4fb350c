<?xml version="1.0" encoding="UTF-8"?>
<article article-type="research-article" xml:lang="en">
  <front>
    <article-meta>
      <article-id pub-id-type="publisher-id">invented-05</article-id>
      <title-group>
        <article-title>Neutropenia during chemotherapy for colorectal adenocarcinoma</article-title>
      </title-group>
      <abstract>
        <p>Neutropenia limits the dose of chemotherapy. We studied whether filgrastim prevents infection after colectomy for adenocarcinoma. It reduced bacteremia and pneumonia but did not affect metastasis.</p>
      </abstract>
    </article-meta>
  </front>
  <body>
    <sec>
      <title>Background</title>
      <p>Chemotherapy after colectomy lowers the risk of metastasis from colorectal adenocarcinoma [<xref ref-type="bibr" rid="ref1">1</xref>]. Cytotoxic drugs also suppress the marrow, causing neutropenia, anemia and thrombocytopenia. Mucositis lets intestinal bacteria enter the blood. Fever during neutropenia therefore calls for intravenous antibiotics [<xref ref-type="bibr" rid="ref2">2</xref>]. Each such episode delays the next cycle of treatment.</p>
    </sec>
    <sec>
      <title>Methods</title>
      <p>We randomized 306 patients to subcutaneous filgrastim or placebo after each cycle. The diagnosis had been made by colonoscopy and biopsy, and confirmed by histology after surgery. Tomography was used to exclude hepatic metastasis. Patients with leukemia, lymphoma or chronic hepatitis were not enrolled. Leukocytes, lymphocytes, hemoglobin and creatinine were measured weekly. An oncologist graded neuropathy, stomatitis and diarrhea before every cycle. Patients with fever were admitted for blood cultures and radiography. Tomography was repeated every six months.</p>
    </sec>
    <sec>
      <title>Results</title>
      <p>Severe neutropenia occurred in 9% of patients given filgrastim and in 28% given placebo. Bacteremia and pneumonia were both less frequent with treatment. Anemia and thrombocytopenia did not differ. Myalgia and arthralgia were common in the days after injection, and two patients developed mild splenomegaly. Peripheral neuropathy with paresthesia affected nearly half of each group. After three years, metastasis had been found in 34 and 37 patients. Lymphadenopathy at the first operation was the strongest predictor of recurrence.</p>
    </sec>
    <sec>
      <title>Discussion</title>
      <p>Filgrastim made chemotherapy safer without making it more effective. Neuropathy, rather than neutropenia, was the usual reason for lowering the dose [<xref ref-type="bibr" rid="ref3">3</xref>]. This may explain why better leukocyte counts did not prevent metastasis. Older patients and those with diabetes had the most infections, and prophylaxis could be kept for them. We did not collect data on cost. Our findings may not apply to other kinds of carcinoma, for which the regimens are different.</p>
    </sec>
  </body>
  <back>
    <ref-list>
      <ref id="ref1"><mixed-citation>Invented reference 1.</mixed-citation></ref>
      <ref id="ref2"><mixed-citation>Invented reference 2.</mixed-citation></ref>
      <ref id="ref3"><mixed-citation>Invented reference 3.</mixed-citation></ref>
    </ref-list>
  </back>
</article>
