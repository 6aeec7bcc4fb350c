<?xml version="1.0" encoding="UTF-8"?>
<article article-type="research-article" xml:lang="en">
  <front>
    <article-meta>
      <article-id pub-id-type="publisher-id">invented-08</article-id>
      <title-group>
        <article-title>Elastography and biopsy for fibrosis in chronic hepatitis</article-title>
      </title-group>
      <abstract>
        <p>Biopsy is the reference test for hepatic fibrosis. In patients with chronic hepatitis, elastography identified cirrhosis accurately but was less reliable when steatosis was severe.</p>
      </abstract>
    </article-meta>
  </front>
  <body>
    <sec>
      <title>Background</title>
      <p>Chronic hepatitis destroys hepatocytes and replaces them with fibrosis [<xref ref-type="bibr" rid="ref1">1</xref>]. The end result is cirrhosis, with portal hypertension, splenomegaly and thrombocytopenia. Such patients need regular endoscopy for varices and ultrasonography for hepatocellular carcinoma. Biopsy shows the stage of disease, but it is painful and can cause hemorrhage [<xref ref-type="bibr" rid="ref2">2</xref>]. Elastography measures the stiffness of the liver through the skin.</p>
    </sec>
    <sec>
      <title>Methods</title>
      <p>We studied 273 adults with viral hepatitis or steatohepatitis. Each had elastography and a percutaneous biopsy under local anesthesia on the same day. A pathologist graded inflammation, necrosis, steatosis and fibrosis without knowing the stiffness. Bilirubin, albumin, creatinine and aminotransferases were measured. Patients with encephalopathy, cholangitis or peritonitis were excluded, as were those receiving anticoagulation. Ultrasonography was used to guide the needle and to look for splenomegaly. Patients fasted for three hours beforehand.</p>
    </sec>
    <sec>
      <title>Results</title>
      <p>Histology showed cirrhosis in 68 patients. Elastography detected 61 of them and wrongly labelled 19 others. Most false results came from patients with severe steatosis or active inflammation. Hepatomegaly was a poor guide to the stage, whereas splenomegaly with thrombocytopenia was quite specific. Diabetes and hyperlipidemia were common in those with steatohepatitis. After biopsy, three patients had a hematoma and one had hypotension that required transfusion. Two small carcinomas were found by chance.</p>
    </sec>
    <sec>
      <title>Discussion</title>
      <p>Elastography could have spared most of these patients a biopsy. Edema and cholestasis also stiffen the liver, so the test should be repeated once acute hepatitis has settled [<xref ref-type="bibr" rid="ref3">3</xref>]. Histology is itself imperfect, because a needle samples very little tissue. Our clinic sees more cirrhosis than a general practice would, and the predictive values will differ elsewhere. Biopsy remains useful when the cause of the disease is unknown. For staging alone, we now begin with elastography.</p>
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
